# Not read by the chart. It is for `condition: muster.enabled` in a parent chart.
enabled: true

# Starts the names of everything in the release; the release's name unless set.
fullnameOverride: ""

image:
  # A published chart has its own image here. From a checkout, build and push the Dockerfile.
  repository: muster
  # The chart's appVersion unless set.
  tag: ""
  # Such as sha256:4f2a…; it takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The namespaces of your Fleets. With none, muster serves all and gets cluster-wide roles.
namespaces: []

logLevel: info

# Labels for every object and pod of the release.
commonLabels: {}

# Variables for both services, as in a container's `env`. Each service has a list of its own too.
extraEnv: []

# Pods tolerate Agones' system nodes (agones.dev/agones-system), and prefer them unless you give
# a nodeAffinity of your own.
preferAgonesSystemPool: true

# The user and group of every pod: a number, or `none` to let the cluster choose. `auto` is `none`
# on OpenShift, and 65532 elsewhere.
runAsUser: auto

# How long a stopping pod keeps serving. It must outlast the removal of its endpoints, in load
# balancers too.
drainSeconds: 15

crd:
  # The CRDs are kept on uninstall, and marked so that Argo CD does not prune them.
  install: true

rules:
  # The FleetRule CRD, and the rights to act on FleetRules.
  enabled: true
  # The right to watch Nodes, which is cluster-wide even with `namespaces` set. Without it, players
  # are sent to nodes that are dead or draining.
  watchNodes: true

allocator:
  enabled: true
  # Of the Deployment, Service and Secrets. Agones' dashboards look for pods named agones-allocator-*.
  # Set it at install: a later change replaces them all.
  name: ""
  replicas: 2
  # A HorizontalPodAutoscaler in place of `replicas`. The percentage is of resources.requests.cpu.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    targetCPUUtilizationPercentage: 80
  # Gives the pods the label that Agones' allocator Service selects, so that they take live traffic
  # from it. Needs Agones' namespace and certificates, and the two ports below equal to its target ports.
  joinAgonesService: false
  httpPort: 8443
  grpcPort: 8443
  dryRun: false
  allocationLog: false
  allocationEvents: false
  # Records on each server who allocated it last, for `muster describe`.
  recordClient: false
  unallocatedStatusCode: 429
  maxConnectionAge: 5m
  # Keep it above your load balancer's own: Google's is 600s.
  idleTimeout: 120s
  # Lets requests for seats on one server share a write, for Fleets whose rule does not say. Not for
  # games that count allocations by changes of agones.dev/last-allocated.
  shareWrites: false
  # seats, strict, or lenient for Agones' way. See docs/allocation.md.
  handling: seats
  # Agones' gameservers.lists.maxItems, if you raised it from 1000.
  maxListCapacity: null
  # The Secrets that your GameServerAllocationPolicies name. It can read no others.
  peerSecrets: []
  # Who may allocate where, as in docs/clients.md. With none, any admitted client may do anything.
  clients: []
  # Answers GameServerAllocation objects in place of Agones. Follow the steps in docs/objects.md.
  apiService:
    enabled: false
    # Whether this release owns the APIService. Without it the port is open, and gets no requests.
    register: true
    port: 8444
    servicePort: 443
    # With tls.source existing or none: a Secret for NAME-api.NAMESPACE.svc, and its CA as PEM.
    tlsSecret: ""
    caBundle: ""
  service:
    type: ClusterIP
    # grpcPort is used only when the pods' two ports differ.
    httpPort: 443
    grpcPort: 8443
    annotations: {}
    loadBalancerSourceRanges: []
    loadBalancerIP: ""
    # None makes it headless. Callers then dial the pods' own ports.
    clusterIP: ""
    externalTrafficPolicy: ""
    # 0 lets the cluster choose. Those that start with grpc are for a gRPC port of its own.
    nodePort: 0
    grpcNodePort: 0
    appProtocol: ""
    grpcAppProtocol: ""
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # With none, pods prefer different nodes and zones.
  topologySpreadConstraints: []
  priorityClassName: ""
  maxUnavailable: 1

autoscaler:
  enabled: true
  name: ""
  replicas: 2
  # A Secret of tls.crt and tls.key, to serve the webhook over TLS.
  tlsSecret: ""
  # The webhook's Service is always ClusterIP.
  service:
    annotations: {}
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  maxUnavailable: 1

# The allocator's certificates.
tls:
  # generated: made at install and kept on upgrade. Not for `helm template`, which would make new ones.
  # existing: the two Secrets below.
  # certManager: a private CA, the allocator's certificate and one for clients.
  # none: plain HTTP, for a service mesh.
  source: generated
  # Whether clients need a certificate.
  mutual: true
  serverSecret: allocator-tls
  clientCaSecret: allocator-client-ca
  # Replaces generated certificates in three upgrades: begin, switch and finish. Follow the steps
  # in docs/operations.md.
  rotation: ""
  # What clients dial, beside the Service's own names. A generated certificate gets new names at its
  # next rotation.
  dnsNames: []
  ipAddresses: []
  # With certManager, another issuer for dnsNames and ipAddresses. The private CA still signs for
  # the Service's own names.
  issuerRef: {}
  # With certManager, how long the client's certificate lasts.
  clientDuration: 43800h

# Tells the autoscaler of waiting requests, and records which cluster has each key.
redis:
  # bundled, external or none. `auto` is bundled, unless it has no password: the chart makes one only
  # with tls.source generated, and otherwise passwordSecret must name one.
  mode: auto
  # For external: redis://host:6379 or rediss://.
  url: ""
  # A Secret with the key `password`. For bundled with generated certificates, one is made if unset.
  passwordSecret: ""
  # For external: a Secret with the key `ca.crt`.
  caSecret: ""
  # The rest is for bundled.
  image: docker.io/library/redis:8-alpine
  maxMemory: 192mb
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Limits ingress. Each list holds NetworkPolicy peers; an empty one lets anyone in.
networkPolicy:
  enabled: false
  allocatorFrom: []
  webhookFrom: []
  metricsFrom: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
