apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: hub
spec:
  template:
    spec:
      ports: [{name: game, containerPort: 7654}]
      lists:
        players: {capacity: 4}
      template:
        spec:
          containers:
            - name: game
              image: example.com/hub
              command: [python3, hub.py, --port=$(MUSTER_PORT)]
---
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: hub
spec:
  fleetName: hub
  policy:
    type: List
    list: {key: players, bufferSize: 8, maxCapacity: 400, partySize: 2}
---
apiVersion: allocation.muster.dev/v1
kind: FleetRule
metadata:
  name: hub
spec:
  fleetName: hub
  requests: {wait: 20s}    # a join waits for a hub that is starting
  builds: CurrentOnly      # new players go to the new build, so old hubs empty
  drainingNodes: Retire    # empty hubs leave a draining node
