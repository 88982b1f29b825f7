# The smallest buffer at which one request in a thousand finds no server. muster measures the rest.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-adaptive
spec:
  fleetName: arena
  policy:
    type: Adaptive
    adaptive:
      missRate: 0.1%
      maxReplicas: 5000
