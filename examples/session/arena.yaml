apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  template:
    metadata:
      labels: {version: "1"}
    spec:
      ports: [{name: game, containerPort: 7654}]
      template:
        spec:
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
    adaptive: {missRate: 0.1%, minBufferSize: 2, maxReplicas: 500}
---
apiVersion: allocation.muster.dev/v1
kind: FleetRule
metadata:
  name: arena
spec:
  fleetName: arena
  requests:
    wait: 20s                      # a request waits for a server that is starting
    keyFrom: {annotation: match}   # a retry gets the same server
  reclaim: {maxAge: 2h}            # longer than any match
