# Your own service decides, every 5 seconds.
apiVersion: autoscaling.muster.dev/v1
kind: FleetScaler
metadata:
  name: arena-webhook
spec:
  fleetName: arena
  policy:
    type: Webhook
    webhook:
      url: http://127.0.0.1:9000/scale
  sync:
    type: FixedInterval
    fixedInterval:
      seconds: 5
