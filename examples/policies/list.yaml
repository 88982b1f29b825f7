# Room for 25 more players.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-list
spec:
  fleetName: arena
  policy:
    type: List
    list:
      key: players
      bufferSize: 25
      maxCapacity: 1000
