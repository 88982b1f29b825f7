# The first entry that is active, and does not fail, decides.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-chain
spec:
  fleetName: arena
  policy:
    type: Chain
    chain:
      - id: evenings
        type: Schedule
        schedule:
          activePeriod:
            startCron: 0 18 * * *
            duration: 5h
          policy:
            type: Buffer
            buffer:
              bufferSize: 10
              maxReplicas: 100
      - id: otherwise
        type: Buffer
        buffer:
          bufferSize: 2
          maxReplicas: 100
