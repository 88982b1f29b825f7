# Edits to a good manifest, each with what refuses it on a cluster: Agones' CRD, Agones' webhook,
# Kubernetes when a pod is made of it, or nothing. `use` is for what a cluster takes and cannot use.
# `muster check` must refuse all but the `none`s. The tests hold each verdict against the real thing.
good:
  Fleet:
    apiVersion: agones.dev/v1
    kind: Fleet
    metadata: {name: arena}
    spec:
      replicas: 2
      template:
        metadata: {labels: {mode: duel}}
        spec: &server
          container: game
          ports: [{name: game, containerPort: 7654}]
          template:
            spec:
              containers: [{name: game, image: example.com/arena}]
  GameServer:
    apiVersion: agones.dev/v1
    kind: GameServer
    metadata: {name: mine, annotations: {agones.dev/dev-address: 192.0.2.1}}
    spec:
      <<: *server
      ports: [{name: game, portPolicy: Static, hostPort: 7654}]
  FleetAutoscaler:
    apiVersion: autoscaling.agones.dev/v1
    kind: FleetAutoscaler
    metadata: {name: arena}
    spec:
      fleetName: arena
      policy: {type: Buffer, buffer: {bufferSize: 2, maxReplicas: 10}}
  GameServerAllocationPolicy:
    apiVersion: multicluster.agones.dev/v1
    kind: GameServerAllocationPolicy
    metadata: {name: west}
    spec:
      priority: 1
      weight: 100
      connectionInfo: {clusterName: west, namespace: default, secretName: west, allocationEndpoints: [192.0.2.1]}

# In a path, SERVER is spec.template.spec, POD is its template.spec, and GAME is the first container.
edits:
  Fleet:
    - [none, spec.replicas, 0]
    - [crd, spec.replicas, -1]
    - [crd, spec.replicas, many]
    - [crd, spec.replica, 2]
    - [none, spec.scheduling, Distributed]
    - [crd, spec.scheduling, packed]
    - [crd, metadata.name, Arena]
    - [crd, metadata.labels, {a b: c}]
    - [none, spec.strategy, {type: Recreate}]
    - [crd, spec.strategy, {type: Rolling}]
    - [none, spec.strategy, {type: RollingUpdate, rollingUpdate: {maxSurge: 2, maxUnavailable: 10%}}]
    - [webhook, spec.strategy, {type: RollingUpdate, rollingUpdate: {maxSurge: 100%}}]
    - [webhook, spec.strategy, {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0}}]
    - [none, spec.allocationOverflow, {labels: {old: "true"}}]
    - [webhook, spec.allocationOverflow, {labels: {a b: c}}]
    - [crd, spec.priorities, [{type: Gauge, key: seats, order: Ascending}]]
    - [webhook, spec.template.metadata.labels, {mode: a b}]
    - [webhook, spec.template.metadata.annotations, {a b: c}]
    - [none, SERVER.container, other]
    - [webhook, POD.containers, [{name: a, image: example.com/a}, {name: b, image: example.com/b}]]
    - [none, SERVER.ports.0, {portPolicy: Passthrough, protocol: TCP}]
    - [none, SERVER.ports.0, {portPolicy: None, containerPort: 7654}]
    - [webhook, SERVER.ports.0.portPolicy, Passthrough]
    - [webhook, SERVER.ports.0.hostPort, 7000]
    - [webhook, SERVER.ports.0, {name: game}]
    - [webhook, SERVER.ports.0.container, other]
    - [crd, SERVER.ports.0.containerPort, 70000]
    - [crd, SERVER.ports.0.protocol, udp]
    - [crd, SERVER.portPolicy, Dynamic]
    - [none, SERVER.health, {periodSeconds: 1, failureThreshold: 1}]
    - [crd, SERVER.health, {periodSeconds: -1}]
    - [crd, SERVER.sdkServer, {logLevel: Verbose}]
    - [crd, SERVER.sdkServer, {grpcPort: 70000}]
    - [none, SERVER.eviction, {safe: OnUpgrade}]
    - [crd, SERVER.eviction, {safe: Sometimes}]
    - [none, SERVER.counters, {seats: {count: 1, capacity: 8}}]
    - [crd, SERVER.counters, {seats: {count: -1}}]
    - [crd, SERVER.lists, {players: {capacity: 1001}}]
    - [webhook, POD.containers, []]
    - [crd, POD.nodeSelecter, {pool: games}]
    - [crd, GAME.args, --port]
    - [crd, GAME.env, [{name: PORT, value: 7654}]]
    - [none, GAME.resources, {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "1"}}]
    - [webhook, GAME.resources, {requests: {memory: 1GB}}]
    - [webhook, GAME.resources, {requests: {cpu: "2"}, limits: {cpu: "1"}}]
    - [none, POD.volumes, [{name: maps, configMap: {name: maps, defaultMode: 365}}]]
    - [pod, POD.volumes, [{name: maps, emptyDir: {}}, {name: maps, emptyDir: {}}]]
    - [pod, GAME.volumeMounts, [{name: maps, mountPath: /maps}]]
    - [crd, GAME.imagePullPolicy, Sometimes]
    - [pod, GAME.env, [{name: NODE, value: a, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]]
    - [pod, POD.initContainers, [{name: game, image: example.com/setup}]]
  GameServer:
    - [none, spec.ports.0.name, main]
    - [none, spec.ports.0.containerPort, 7654]
    - [webhook, spec.ports.0, {portPolicy: Static}]
    - [webhook, spec.ports.0, {portPolicy: Dynamic, containerPort: 7654}]
    - [webhook, metadata.annotations, {agones.dev/dev-address: my-laptop}]
  FleetAutoscaler:
    - [none, spec.policy.buffer, {bufferSize: 20%, minReplicas: 1, maxReplicas: 10}]
    - [webhook, spec.policy.buffer.bufferSize, 20%]
    - [webhook, spec.policy.buffer.bufferSize, 0]
    - [webhook, spec.policy.buffer.bufferSize, 11]
    - [webhook, spec.policy.buffer.minReplicas, 1]
    - [webhook, spec.policy.buffer.minReplicas, 11]
    - [crd, spec.policy.buffer.maxReplicas, 0]
    - [crd, spec.policy.type, Magic]
    - [webhook, spec.policy.type, Webhook]
    - [none, spec.policy, {type: Counter, counter: {key: seats, bufferSize: 5, maxCapacity: 100}}]
    - [webhook, spec.policy, {type: Counter, counter: {key: seats, bufferSize: 500, maxCapacity: 100}}]
    - [crd, spec.sync, {type: FixedInterval, fixedInterval: {seconds: -1}}]
  GameServerAllocationPolicy:
    - [none, spec.weight, 0]
    - [crd, spec.weight, -1]
    - [none, spec.connectionInfo.allocationEndpoints, ["west.example.com:8443"]]
    - [crd, spec.connectionInfo.serverCa, "-----BEGIN CERTIFICATE-----"]
    - [use, spec.connectionInfo.serverCa, bm90IFBFTQ==]
    - [use, spec.connectionInfo.allocationEndpoints, ["${WEST_ADDRESS}"]]
