apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: fleetrules.allocation.muster.dev
spec:
  group: allocation.muster.dev
  names:
    kind: FleetRule
    plural: fleetrules
    shortNames:
    - frule
    singular: fleetrule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.fleetName
      name: Fleet
      type: string
    - jsonPath: .spec.drainingNodes
      name: Nodes
      type: string
    - jsonPath: .spec.builds
      name: Builds
      type: string
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Active")].status
      name: Active
      type: string
    - jsonPath: .status.retiredServers
      name: Retired
      priority: 1
      type: integer
    - jsonPath: .status.reclaimedServers
      name: Reclaimed
      priority: 1
      type: integer
    - jsonPath: .status.summary
      name: Summary
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              acknowledge:
                description: Tell a caller of a grant only once the game has acknowledged it.
                properties:
                  annotation:
                    description: >-
                      The annotation that the game sets to the grant's agones.dev/last-allocated,
                      with or without agones.dev/sdk-.
                    maxLength: 74
                    pattern: ^(agones\.dev/sdk-)?([-A-Za-z0-9_.]{0,58}[A-Za-z0-9])$
                    type: string
                  within:
                    description: How long the game has; 10s unless given.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 90s or 1h30m
                      rule: self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1s')
                required:
                - annotation
                type: object
                x-kubernetes-validations:
                - message: within must be at most 2m
                  rule: "!has(self.within) || duration(self.within) <= duration('2m')"
              builds:
                default: Any
                description: >-
                  PreferCurrent allocates from the current template first. CurrentOnly uses no
                  other while it has a Ready server.
                enum:
                - Any
                - PreferCurrent
                - CurrentOnly
                type: string
              drainingNodes:
                default: Avoid
                description: >-
                  Avoid allocates from draining nodes last. Retire also shuts their Ready servers
                  down.
                enum:
                - Use
                - Avoid
                - Retire
                type: string
              drainingTaints:
                description: The keys of the taints that mean draining, in place of the usual ones.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
              fleetName:
                description: The Fleet that the rule is for, in this namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              holdBack:
                description: Keep the last Ready servers for requests of a priority.
                properties:
                  forPriority:
                    description: The least priority that may take them.
                    maximum: 9
                    minimum: 0
                    type: integer
                  servers:
                    maximum: 65535
                    minimum: 0
                    type: integer
                required:
                - servers
                - forPriority
                type: object
              reclaim:
                properties:
                  dryRun:
                    description: Report what would be reclaimed, and leave it.
                    type: boolean
                  emptyFor:
                    description: Shut down an Allocated server that has been empty this long.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 90s or 1h30m
                      rule: self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1s')
                  maxAge:
                    description: Shut down a server that has been Allocated this long, whoever is on it.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 90s or 1h30m
                      rule: self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1s')
                  occupancy:
                    description: Where the game says who is present.
                    properties:
                      annotation:
                        maxLength: 317
                        minLength: 1
                        type: string
                      counter:
                        maxLength: 317
                        minLength: 1
                        type: string
                      list:
                        maxLength: 317
                        minLength: 1
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: must name exactly one of list, counter and annotation
                      rule: "[has(self.list), has(self.counter), has(self.annotation)].exists_one(given, given)"
                  seats:
                    description: >-
                      Delete a value from this list once it has been missing from the game's for this
                      long.
                    properties:
                      after:
                        description: A duration of at least a second.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least 1s, such as 90s or 1h30m
                          rule: self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1s')
                      list:
                        description: The matchmaker's list.
                        maxLength: 317
                        minLength: 1
                        type: string
                    required:
                    - list
                    - after
                    type: object
                type: object
                x-kubernetes-validations:
                - message: needs occupancy, which says who is present, or maxAge
                  rule: has(self.occupancy) || has(self.maxAge)
                - message: emptyFor needs occupancy, which says who is present
                  rule: "!has(self.emptyFor) || has(self.occupancy)"
                - message: >-
                    seats needs occupancy.list, which is the game's own list and not the
                    matchmaker's
                  rule: "!has(self.seats) || has(self.occupancy) && has(self.occupancy.list) && self.occupancy.list != self.seats.list"
              requests:
                description: What applies to requests that do not say so themselves.
                properties:
                  keyFrom:
                    description: >-
                      The annotation or label of a request's metadata that names its match. A request
                      that repeats another with this value is a retry.
                    properties:
                      annotation:
                        maxLength: 317
                        minLength: 1
                        type: string
                      label:
                        maxLength: 317
                        minLength: 1
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: needs either annotation or label
                      rule: has(self.annotation) != has(self.label)
                  priorities:
                    description: The first entry that fits the labels which a request sets gives it its priority.
                    items:
                      properties:
                        matchLabels:
                          additionalProperties:
                            maxLength: 63
                            type: string
                          description: With none, it fits every request.
                          type: object
                        priority:
                          description: The greater is served first.
                          maximum: 9
                          minimum: 0
                          type: integer
                      required:
                      - priority
                      type: object
                    maxItems: 32
                    type: array
                  wait:
                    description: "How long a request waits for a server, as with Prefer: wait."
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 90s or 1h30m
                      rule: self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) >= duration('1s')
                type: object
                x-kubernetes-validations:
                - message: wait must be at most 10m
                  rule: "!has(self.wait) || duration(self.wait) <= duration('10m')"
              sharedWrites:
                description: >-
                  Whether requests for seats on one server may share a write, and so one change
                  of agones.dev/last-allocated.
                type: boolean
              standsInFor:
                description: The Fleet's servers also fit selectors that name this other Fleet.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              weight:
                description: >-
                  The Fleet's share of new matches, beside other Fleets that fit. 0 is a last
                  resort.
                maximum: 1000000
                minimum: 0
                type: integer
            required:
            - fleetName
            type: object
            x-kubernetes-validations:
            - message: drainingTaints needs drainingNodes to be Avoid or Retire
              rule: "!has(self.drainingTaints) || self.drainingNodes != 'Use'"
            - message: a Fleet cannot stand in for itself
              rule: "!has(self.standsInFor) || self.standsInFor != self.fleetName"
          status:
            default:
              observedGeneration: -1
            properties:
              acknowledgedWith:
                description: >-
                  The annotation with which a game of the Fleet has acknowledged a grant. From
                  then on, no silent server is granted.
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentBuild:
                description: The GameServerSet that has the Fleet's template.
                type: string
              drainingNodes:
                description: The draining nodes that still have servers of the Fleet, and those servers.
                minimum: 0
                type: integer
              drainingServers:
                minimum: 0
                type: integer
              dueSeats:
                minimum: 0
                type: integer
              dueServers:
                description: >-
                  Servers and seats whose time is up, and that a dry run or a safeguard is
                  sparing.
                minimum: 0
                type: integer
              emptiedTogether:
                description: Those of them that lost their players together with many others, and are spared.
                minimum: 0
                type: integer
              emptyServers:
                minimum: 0
                type: integer
              freedSeats:
                minimum: 0
                type: integer
              nextReclaims:
                description: The empty servers that are next to be shut down, by the rule's own clock.
                items:
                  properties:
                    server:
                      type: string
                    time:
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - time
                  - server
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              occupancy:
                type: string
              oldBuildServers:
                minimum: 0
                type: integer
              recentReclaims:
                description: >-
                  Those of the last minute. Each is stored before it is made, so a new leader
                  keeps the pace.
                items:
                  properties:
                    count:
                      minimum: 0
                      type: integer
                    time:
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - time
                  - count
                  type: object
                type: array
              reclaimedServers:
                minimum: 0
                type: integer
              reportingBuilds:
                description: The builds that have been seen to report a player, and where they did.
                items:
                  type: string
                type: array
              retiredServers:
                minimum: 0
                type: integer
              silentBuilds:
                description: The builds whose last three servers did not acknowledge. They are granted last.
                items:
                  type: string
                type: array
              slowestAcknowledgementSeconds:
                description: >-
                  The longest that a game has lately taken to acknowledge, if that was over
                  `within`.
                minimum: 0
                type: integer
              summary:
                description: One line on what the rule is doing.
                type: string
              unreportedServers:
                description: Those of them that have stayed empty for longer than the rule allows.
                minimum: 0
                type: integer
              waitsLonger:
                description: Whether games are being given longer than `within`.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
