# A fifth of the Fleet free, but never fewer than 3 servers. It shrinks only after five quiet
# minutes, and then by a tenth at a time.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-buffer
spec:
  fleetName: arena
  policy:
    type: Buffer
    buffer:
      bufferSize: 20%
      minBufferSize: 3
      maxReplicas: 100
  scaleDown:
    delay: 5m
    maxStep: 10%
