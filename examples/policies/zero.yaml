# No servers while nobody plays. A request with `Prefer: wait=30` starts one.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-zero
spec:
  fleetName: arena
  policy:
    type: List
    list:
      key: players
      bufferSize: 0
      maxCapacity: 100
