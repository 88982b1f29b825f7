# Agones' own autoscaler, asking muster's webhook for the size. For a cluster only.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena-through-agones
spec:
  fleetName: arena
  policy:
    type: Webhook
    webhook:
      url: http://muster-autoscaler.agones-system.svc:8000/scale?bufferSize=5&maxReplicas=20
  sync:
    type: FixedInterval
    fixedInterval:
      seconds: 2
