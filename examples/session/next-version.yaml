apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena-2
spec:
  template:
    metadata:
      labels: {version: "2"}
    spec:
      ports: [{name: game, containerPort: 7654}]
      template:
        spec:
          containers: [{name: game, image: "example.com/arena:2"}]
---
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-2
spec:
  fleetName: arena-2
  policy:
    type: Adaptive
    adaptive: {missRate: 0.1%, minBufferSize: 0, maxReplicas: 500}
---
apiVersion: allocation.muster.dev/v1
kind: FleetRule
metadata:
  name: arena-2
spec:
  fleetName: arena-2
  requests: {wait: 60s, keyFrom: {annotation: match}}
  reclaim: {maxAge: 2h}
