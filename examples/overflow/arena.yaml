apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  template:
    spec:
      ports: [{name: game, containerPort: 7654}]
      template:
        spec:
          nodeSelector: {pool: fixed}
          containers: [{name: game, image: "example.com/arena:1"}]
---
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena-cloud
spec:
  template:
    spec:
      ports: [{name: game, containerPort: 7654}]
      template:
        spec:
          nodeSelector: {pool: cloud}
          containers: [{name: game, image: "example.com/arena:1"}]
---
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena
spec:
  fleetName: arena
  policy:
    type: Adaptive
    adaptive: {missRate: 0.1%, maxReplicas: 600}   # what the fixed machines hold
  overflow:
    - {fleetName: arena-cloud, maxReplicas: 2000}
---
apiVersion: allocation.muster.dev/v1
kind: FleetRule
metadata:
  name: arena
spec:
  fleetName: arena   # and so arena-cloud
  requests: {wait: 20s}
