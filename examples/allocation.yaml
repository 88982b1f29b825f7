# One room, on a server that is already in use if any has one free:
#
#   muster allocate examples/allocation.yaml
apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
spec:
  selectors:
    - gameServerState: Allocated
      matchLabels:
        agones.dev/fleet: arena
      counters:
        rooms:
          minAvailable: 1
    - matchLabels:
        agones.dev/fleet: arena
  counters:
    rooms:
      action: Increment
      amount: 1
