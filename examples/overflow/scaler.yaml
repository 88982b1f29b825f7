# The cheap Fleet `arena` holds 240 servers. What it cannot hold goes to the next Fleet.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-overflow
spec:
  fleetName: arena
  policy:
    type: Adaptive
    adaptive: {missRate: 0.1%, maxReplicas: 240}
  overflow:
    - {fleetName: arena-cloud, maxReplicas: 1000}
