# Drains nodes, ends old matches after a rollout, and takes back what nobody uses. To run it:
#
#   muster local examples/fleet.yaml examples/rule.yaml
apiVersion: allocation.muster.dev/v1
kind: FleetRule
metadata:
  name: arena
spec:
  fleetName: arena
  drainingNodes: Retire
  builds: CurrentOnly
  reclaim:
    # The game keeps this list through the SDK. The matchmaker adds to `players`.
    occupancy:
      list: connected
    emptyFor: 60s
    maxAge: 4h
    seats:
      list: players
      after: 60s
