# The Fleet that the other examples name. To run it with a policy:
#
#   muster local examples/fleet.yaml examples/policies/buffer.yaml
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    metadata:
      labels:
        build: "42"
    spec:
      ports:
        - name: game
          containerPort: 7654
      counters:
        rooms:
          capacity: 4
      lists:
        players:
          capacity: 10
        connected:
          capacity: 10
      template:
        spec:
          containers:
            - name: game
              image: example.com/game:42
