# Eight free rooms, on servers of the current build.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-counter
spec:
  fleetName: arena
  policy:
    type: Counter
    counter:
      key: rooms
      bufferSize: 8
      maxCapacity: 400
      selector:
        matchLabels:
          build: "42"
