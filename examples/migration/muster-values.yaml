# muster beside Agones, with its certificates. Every step of docs/migration.md starts from your copy of this.
namespaces: [default]
tls:
  source: existing
redis:
  mode: bundled
  passwordSecret: muster-redis
allocator:
  # The name and the label are what Agones' allocator usage dashboard looks for.
  name: agones-allocator-muster
  podLabels: {app: agones}
  allocationLog: true
