# To compare with policies/adaptive.yaml on players.csv, which is a made-up week.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: buffer-50
spec:
  fleetName: arena
  policy:
    type: Buffer
    buffer: {bufferSize: 50, maxReplicas: 5000}
