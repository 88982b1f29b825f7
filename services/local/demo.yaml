# What `muster local` runs when it is given no file. The container has no command, so the built-in
# echo game stands in for its image.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: demo
spec:
  replicas: 3
  template:
    spec:
      ports:
        - name: game
          containerPort: 7654
      counters:
        seats:
          capacity: 4
      template:
        spec:
          containers:
            - name: game
              image: example.com/game:1
---
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: demo
spec:
  fleetName: demo
  policy:
    type: Buffer
    buffer:
      bufferSize: 3
      maxReplicas: 50
