apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: fleetscalers.autoscaling.muster.dev
spec:
  group: autoscaling.muster.dev
  names:
    kind: FleetScaler
    plural: fleetscalers
    shortNames:
    - fsc
    singular: fleetscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.fleetName
      name: Fleet
      type: string
    - jsonPath: .status.currentReplicas
      name: Current
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.ableToScale
      name: Able
      type: boolean
    - jsonPath: .status.scalingLimited
      name: Limited
      priority: 1
      type: boolean
    - jsonPath: .status.lastAppliedPolicy
      name: Policy
      priority: 1
      type: string
    - jsonPath: .status.reason
      name: Reason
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
              dryRun:
                description: Report the size in the status and in metrics, and do not write it.
                type: boolean
              fleetName:
                description: The Fleet to scale, in this namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              overflow:
                description: >-
                  Further Fleets, cheapest first, for what the earlier ones cannot hold. The
                  policy's maximum is that of the first Fleet.
                items:
                  properties:
                    fleetName:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    maxReplicas:
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                  required:
                  - fleetName
                  - maxReplicas
                  type: object
                maxItems: 8
                type: array
              paused:
                description: Leave the Fleet's size as it is.
                type: boolean
              policy:
                description: A policy, or an entry of a chain. Only the block that its type names is read.
                properties:
                  adaptive:
                    properties:
                      counter:
                        description: Keep seats of this counter free, and not whole servers.
                        minLength: 1
                        type: string
                      list:
                        description: Keep seats of this list free, and not whole servers.
                        minLength: 1
                        type: string
                      maxBufferSize:
                        description: The most to keep free, in servers or seats.
                        format: int64
                        minimum: 1
                        type: integer
                      maxReplicas:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      minBufferSize:
                        description: The least to keep free, in servers or seats; 1 unless set.
                        format: int64
                        minimum: 0
                        type: integer
                      minReplicas:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      missRate:
                        description: The share of requests that may find no server, from 0.001% to 50%.
                        maxLength: 16
                        pattern: ^(0?\.([1-9]|0[1-9]|00[1-9])[0-9]*|([1-9]|[1-4][0-9])(\.[0-9]+)?|50(\.0+)?)%$
                        type: string
                      partySize:
                        description: Free seats count only where a whole party of this many fits.
                        format: int64
                        maximum: 1000000
                        minimum: 1
                        type: integer
                    required:
                    - missRate
                    - maxReplicas
                    type: object
                    x-kubernetes-validations:
                    - message: minReplicas must not be above maxReplicas
                      rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                    - message: maxBufferSize must not be below minBufferSize
                      rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                    - message: takes a counter or a list, not both
                      rule: "!(has(self.counter) && has(self.list))"
                    - message: partySize needs a counter or a list
                      rule: "!has(self.partySize) || has(self.counter) || has(self.list)"
                  buffer:
                    properties:
                      bufferSize:
                        description: "How much to keep free: a number, or a percentage of the total."
                        maxLength: 3
                        minimum: 0
                        pattern: ^[1-9][0-9]?%$
                        x-kubernetes-int-or-string: true
                      maxBufferSize:
                        description: The most that a percentage comes to.
                        format: int64
                        minimum: 0
                        type: integer
                      maxReplicas:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      minBufferSize:
                        description: The least that a percentage comes to.
                        format: int64
                        minimum: 0
                        type: integer
                      minReplicas:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      reservedInBuffer:
                        description: False counts Reserved servers as in use; true unless set.
                        type: boolean
                    required:
                    - bufferSize
                    - maxReplicas
                    type: object
                    x-kubernetes-validations:
                    - message: minReplicas must not be above maxReplicas
                      rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                    - message: bufferSize must not be above maxReplicas
                      rule: type(self.bufferSize) == string || self.bufferSize <= self.maxReplicas
                    - message: minBufferSize and maxBufferSize are only for a percentage
                      rule: >-
                        type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                        has(self.maxBufferSize))
                    - message: maxBufferSize must not be below minBufferSize
                      rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                  chain:
                    items:
                      description: A policy, or an entry of a chain. Only the block that its type names is read.
                      properties:
                        adaptive:
                          properties:
                            counter:
                              description: Keep seats of this counter free, and not whole servers.
                              minLength: 1
                              type: string
                            list:
                              description: Keep seats of this list free, and not whole servers.
                              minLength: 1
                              type: string
                            maxBufferSize:
                              description: The most to keep free, in servers or seats.
                              format: int64
                              minimum: 1
                              type: integer
                            maxReplicas:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                            minBufferSize:
                              description: The least to keep free, in servers or seats; 1 unless set.
                              format: int64
                              minimum: 0
                              type: integer
                            minReplicas:
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            missRate:
                              description: The share of requests that may find no server, from 0.001% to 50%.
                              maxLength: 16
                              pattern: ^(0?\.([1-9]|0[1-9]|00[1-9])[0-9]*|([1-9]|[1-4][0-9])(\.[0-9]+)?|50(\.0+)?)%$
                              type: string
                            partySize:
                              description: Free seats count only where a whole party of this many fits.
                              format: int64
                              maximum: 1000000
                              minimum: 1
                              type: integer
                          required:
                          - missRate
                          - maxReplicas
                          type: object
                          x-kubernetes-validations:
                          - message: minReplicas must not be above maxReplicas
                            rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                          - message: maxBufferSize must not be below minBufferSize
                            rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                          - message: takes a counter or a list, not both
                            rule: "!(has(self.counter) && has(self.list))"
                          - message: partySize needs a counter or a list
                            rule: "!has(self.partySize) || has(self.counter) || has(self.list)"
                        buffer:
                          properties:
                            bufferSize:
                              description: "How much to keep free: a number, or a percentage of the total."
                              maxLength: 3
                              minimum: 0
                              pattern: ^[1-9][0-9]?%$
                              x-kubernetes-int-or-string: true
                            maxBufferSize:
                              description: The most that a percentage comes to.
                              format: int64
                              minimum: 0
                              type: integer
                            maxReplicas:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                            minBufferSize:
                              description: The least that a percentage comes to.
                              format: int64
                              minimum: 0
                              type: integer
                            minReplicas:
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            reservedInBuffer:
                              description: False counts Reserved servers as in use; true unless set.
                              type: boolean
                          required:
                          - bufferSize
                          - maxReplicas
                          type: object
                          x-kubernetes-validations:
                          - message: minReplicas must not be above maxReplicas
                            rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                          - message: bufferSize must not be above maxReplicas
                            rule: type(self.bufferSize) == string || self.bufferSize <= self.maxReplicas
                          - message: minBufferSize and maxBufferSize are only for a percentage
                            rule: >-
                              type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                              has(self.maxBufferSize))
                          - message: maxBufferSize must not be below minBufferSize
                            rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                        counter:
                          properties:
                            bufferSize:
                              description: "How much to keep free: a number, or a percentage of the total."
                              maxLength: 3
                              minimum: 0
                              pattern: ^[1-9][0-9]?%$
                              x-kubernetes-int-or-string: true
                            key:
                              minLength: 1
                              type: string
                            maxBufferSize:
                              description: The most that a percentage comes to.
                              format: int64
                              minimum: 0
                              type: integer
                            maxCapacity:
                              format: int64
                              minimum: 1
                              type: integer
                            minBufferSize:
                              description: The least that a percentage comes to.
                              format: int64
                              minimum: 0
                              type: integer
                            minCapacity:
                              format: int64
                              minimum: 0
                              type: integer
                            partySize:
                              description: Free seats count only where a whole party of this many fits.
                              format: int64
                              maximum: 1000000
                              minimum: 1
                              type: integer
                            selector:
                              description: Only servers that fit, and can still be allocated, count as free room.
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        maxLength: 317
                                        type: string
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          maxLength: 63
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-validations:
                                    - message: only In and NotIn take values, and they need some
                                      rule: >-
                                        (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                        0)
                                  maxItems: 32
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    maxLength: 63
                                    type: string
                                  type: object
                              type: object
                          required:
                          - key
                          - bufferSize
                          - maxCapacity
                          type: object
                          x-kubernetes-validations:
                          - message: minCapacity must not be above maxCapacity
                            rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                          - message: bufferSize must not be above maxCapacity
                            rule: type(self.bufferSize) == string || self.bufferSize <= self.maxCapacity
                          - message: minBufferSize and maxBufferSize are only for a percentage
                            rule: >-
                              type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                              has(self.maxBufferSize))
                          - message: maxBufferSize must not be below minBufferSize
                            rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                        id:
                          description: Names the entry in the status; its position unless set.
                          maxLength: 63
                          type: string
                        list:
                          properties:
                            bufferSize:
                              description: "How much to keep free: a number, or a percentage of the total."
                              maxLength: 3
                              minimum: 0
                              pattern: ^[1-9][0-9]?%$
                              x-kubernetes-int-or-string: true
                            key:
                              minLength: 1
                              type: string
                            maxBufferSize:
                              description: The most that a percentage comes to.
                              format: int64
                              minimum: 0
                              type: integer
                            maxCapacity:
                              format: int64
                              minimum: 1
                              type: integer
                            minBufferSize:
                              description: The least that a percentage comes to.
                              format: int64
                              minimum: 0
                              type: integer
                            minCapacity:
                              format: int64
                              minimum: 0
                              type: integer
                            partySize:
                              description: Free seats count only where a whole party of this many fits.
                              format: int64
                              maximum: 1000000
                              minimum: 1
                              type: integer
                            selector:
                              description: Only servers that fit, and can still be allocated, count as free room.
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        maxLength: 317
                                        type: string
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          maxLength: 63
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-validations:
                                    - message: only In and NotIn take values, and they need some
                                      rule: >-
                                        (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                        0)
                                  maxItems: 32
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    maxLength: 63
                                    type: string
                                  type: object
                              type: object
                          required:
                          - key
                          - bufferSize
                          - maxCapacity
                          type: object
                          x-kubernetes-validations:
                          - message: minCapacity must not be above maxCapacity
                            rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                          - message: bufferSize must not be above maxCapacity
                            rule: type(self.bufferSize) == string || self.bufferSize <= self.maxCapacity
                          - message: minBufferSize and maxBufferSize are only for a percentage
                            rule: >-
                              type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                              has(self.maxBufferSize))
                          - message: maxBufferSize must not be below minBufferSize
                            rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                        schedule:
                          properties:
                            activePeriod:
                              properties:
                                duration:
                                  maxLength: 64
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a duration such as 90s or 1h30m
                                    rule: self == '' || duration(self) >= duration('0s')
                                startCron:
                                  maxLength: 256
                                  pattern: >-
                                    ^\s*(([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0*[1-9][0-9]*)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0*[1-9][0-9]*)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat))(-(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat))(-(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/0*[1-9][0-9]*)?)*|@(yearly|annually|monthly|weekly|daily|midnight|hourly|every ([0-9.]+(ns|us|µs|ms|s|m|h))+))?\s*$
                                  type: string
                                timezone:
                                  maxLength: 64
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be an IANA zone
                                    rule: self == '' || timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                              type: object
                            between:
                              properties:
                                end:
                                  maxLength: 64
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be an RFC 3339 time
                                    rule: self == '' || timestamp(self) == timestamp(self)
                                start:
                                  maxLength: 64
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be an RFC 3339 time
                                    rule: self == '' || timestamp(self) == timestamp(self)
                              type: object
                              x-kubernetes-validations:
                              - message: end must not be before start
                                rule: "!has(self.start) || !has(self.end) || self.start == '' || self.end == '' || timestamp(self.start) <= timestamp(self.end)"
                            policy:
                              description: A policy, or an entry of a chain. Only the block that its type names is read.
                              properties:
                                adaptive:
                                  properties:
                                    counter:
                                      description: Keep seats of this counter free, and not whole servers.
                                      minLength: 1
                                      type: string
                                    list:
                                      description: Keep seats of this list free, and not whole servers.
                                      minLength: 1
                                      type: string
                                    maxBufferSize:
                                      description: The most to keep free, in servers or seats.
                                      format: int64
                                      minimum: 1
                                      type: integer
                                    maxReplicas:
                                      maximum: 2147483647
                                      minimum: 1
                                      type: integer
                                    minBufferSize:
                                      description: The least to keep free, in servers or seats; 1 unless set.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    minReplicas:
                                      maximum: 2147483647
                                      minimum: 0
                                      type: integer
                                    missRate:
                                      description: The share of requests that may find no server, from 0.001% to 50%.
                                      maxLength: 16
                                      pattern: ^(0?\.([1-9]|0[1-9]|00[1-9])[0-9]*|([1-9]|[1-4][0-9])(\.[0-9]+)?|50(\.0+)?)%$
                                      type: string
                                    partySize:
                                      description: Free seats count only where a whole party of this many fits.
                                      format: int64
                                      maximum: 1000000
                                      minimum: 1
                                      type: integer
                                  required:
                                  - missRate
                                  - maxReplicas
                                  type: object
                                  x-kubernetes-validations:
                                  - message: minReplicas must not be above maxReplicas
                                    rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                                  - message: maxBufferSize must not be below minBufferSize
                                    rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                                  - message: takes a counter or a list, not both
                                    rule: "!(has(self.counter) && has(self.list))"
                                  - message: partySize needs a counter or a list
                                    rule: "!has(self.partySize) || has(self.counter) || has(self.list)"
                                buffer:
                                  properties:
                                    bufferSize:
                                      description: "How much to keep free: a number, or a percentage of the total."
                                      maxLength: 3
                                      minimum: 0
                                      pattern: ^[1-9][0-9]?%$
                                      x-kubernetes-int-or-string: true
                                    maxBufferSize:
                                      description: The most that a percentage comes to.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    maxReplicas:
                                      maximum: 2147483647
                                      minimum: 1
                                      type: integer
                                    minBufferSize:
                                      description: The least that a percentage comes to.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    minReplicas:
                                      maximum: 2147483647
                                      minimum: 0
                                      type: integer
                                    reservedInBuffer:
                                      description: False counts Reserved servers as in use; true unless set.
                                      type: boolean
                                  required:
                                  - bufferSize
                                  - maxReplicas
                                  type: object
                                  x-kubernetes-validations:
                                  - message: minReplicas must not be above maxReplicas
                                    rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                                  - message: minBufferSize and maxBufferSize are only for a percentage
                                    rule: >-
                                      type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                                      has(self.maxBufferSize))
                                  - message: maxBufferSize must not be below minBufferSize
                                    rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                                counter:
                                  properties:
                                    bufferSize:
                                      description: "How much to keep free: a number, or a percentage of the total."
                                      maxLength: 3
                                      minimum: 0
                                      pattern: ^[1-9][0-9]?%$
                                      x-kubernetes-int-or-string: true
                                    key:
                                      minLength: 1
                                      type: string
                                    maxBufferSize:
                                      description: The most that a percentage comes to.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    maxCapacity:
                                      format: int64
                                      minimum: 1
                                      type: integer
                                    minBufferSize:
                                      description: The least that a percentage comes to.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    minCapacity:
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    partySize:
                                      description: Free seats count only where a whole party of this many fits.
                                      format: int64
                                      maximum: 1000000
                                      minimum: 1
                                      type: integer
                                    selector:
                                      description: Only servers that fit, and can still be allocated, count as free room.
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                maxLength: 317
                                                type: string
                                              operator:
                                                enum:
                                                - In
                                                - NotIn
                                                - Exists
                                                - DoesNotExist
                                                type: string
                                              values:
                                                items:
                                                  maxLength: 63
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                            x-kubernetes-validations:
                                            - message: only In and NotIn take values, and they need some
                                              rule: >-
                                                (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                                0)
                                          maxItems: 32
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            maxLength: 63
                                            type: string
                                          type: object
                                      type: object
                                  required:
                                  - key
                                  - bufferSize
                                  - maxCapacity
                                  type: object
                                  x-kubernetes-validations:
                                  - message: minCapacity must not be above maxCapacity
                                    rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                                  - message: minBufferSize and maxBufferSize are only for a percentage
                                    rule: >-
                                      type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                                      has(self.maxBufferSize))
                                  - message: maxBufferSize must not be below minBufferSize
                                    rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                                list:
                                  properties:
                                    bufferSize:
                                      description: "How much to keep free: a number, or a percentage of the total."
                                      maxLength: 3
                                      minimum: 0
                                      pattern: ^[1-9][0-9]?%$
                                      x-kubernetes-int-or-string: true
                                    key:
                                      minLength: 1
                                      type: string
                                    maxBufferSize:
                                      description: The most that a percentage comes to.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    maxCapacity:
                                      format: int64
                                      minimum: 1
                                      type: integer
                                    minBufferSize:
                                      description: The least that a percentage comes to.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    minCapacity:
                                      format: int64
                                      minimum: 0
                                      type: integer
                                    partySize:
                                      description: Free seats count only where a whole party of this many fits.
                                      format: int64
                                      maximum: 1000000
                                      minimum: 1
                                      type: integer
                                    selector:
                                      description: Only servers that fit, and can still be allocated, count as free room.
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                maxLength: 317
                                                type: string
                                              operator:
                                                enum:
                                                - In
                                                - NotIn
                                                - Exists
                                                - DoesNotExist
                                                type: string
                                              values:
                                                items:
                                                  maxLength: 63
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                            x-kubernetes-validations:
                                            - message: only In and NotIn take values, and they need some
                                              rule: >-
                                                (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                                0)
                                          maxItems: 32
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            maxLength: 63
                                            type: string
                                          type: object
                                      type: object
                                  required:
                                  - key
                                  - bufferSize
                                  - maxCapacity
                                  type: object
                                  x-kubernetes-validations:
                                  - message: minCapacity must not be above maxCapacity
                                    rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                                  - message: minBufferSize and maxBufferSize are only for a percentage
                                    rule: >-
                                      type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                                      has(self.maxBufferSize))
                                  - message: maxBufferSize must not be below minBufferSize
                                    rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                                type:
                                  enum:
                                  - Buffer
                                  - Counter
                                  - List
                                  - Adaptive
                                  - Webhook
                                  - Wasm
                                  type: string
                                wasm:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                webhook:
                                  properties:
                                    caBundle:
                                      description: PEM certificates in base64, to trust in place of the system's.
                                      pattern: >-
                                        ^$|^[A-Za-z0-9+/\s]*(QkVHSU4gQ0VSVElGSUNB|R0lOIENFUlRJRklDQVRF|RUdJTiBDRVJUSUZJQ0FU)[A-Za-z0-9+/=\s]*$
                                      type: string
                                    service:
                                      properties:
                                        name:
                                          maxLength: 63
                                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                          type: string
                                        namespace:
                                          maxLength: 63
                                          type: string
                                        path:
                                          maxLength: 2048
                                          type: string
                                        port:
                                          maximum: 65535
                                          minimum: 1
                                          type: integer
                                      required:
                                      - name
                                      type: object
                                    url:
                                      maxLength: 2048
                                      pattern: ^(https?://[^/?# ].*)?$
                                      type: string
                                  type: object
                                  x-kubernetes-validations:
                                  - message: needs either url or service
                                    rule: (has(self.url) && self.url != '') != has(self.service)
                              required:
                              - type
                              type: object
                              x-kubernetes-validations:
                              - message: "Wasm policies are not supported: serve the module's logic as a Webhook"
                                rule: self.type != 'Wasm'
                              - message: the block that the type names is missing
                                rule: >-
                                  (self.type != 'Buffer' || has(self.buffer)) && (self.type != 'Counter' ||
                                  has(self.counter)) && (self.type != 'List' || has(self.list)) && (self.type !=
                                  'Adaptive' || has(self.adaptive)) && (self.type != 'Webhook' || has(self.webhook))
                          required:
                          - policy
                          type: object
                        type:
                          enum:
                          - Buffer
                          - Counter
                          - List
                          - Adaptive
                          - Webhook
                          - Schedule
                          - Wasm
                          type: string
                        wasm:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        webhook:
                          properties:
                            caBundle:
                              description: PEM certificates in base64, to trust in place of the system's.
                              pattern: >-
                                ^$|^[A-Za-z0-9+/\s]*(QkVHSU4gQ0VSVElGSUNB|R0lOIENFUlRJRklDQVRF|RUdJTiBDRVJUSUZJQ0FU)[A-Za-z0-9+/=\s]*$
                              type: string
                            service:
                              properties:
                                name:
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  maxLength: 63
                                  type: string
                                path:
                                  maxLength: 2048
                                  type: string
                                port:
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                              required:
                              - name
                              type: object
                            url:
                              maxLength: 2048
                              pattern: ^(https?://[^/?# ].*)?$
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: needs either url or service
                            rule: (has(self.url) && self.url != '') != has(self.service)
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - message: "Wasm policies are not supported: serve the module's logic as a Webhook"
                        rule: self.type != 'Wasm'
                      - message: the block that the type names is missing
                        rule: >-
                          (self.type != 'Buffer' || has(self.buffer)) && (self.type != 'Counter' ||
                          has(self.counter)) && (self.type != 'List' || has(self.list)) && (self.type !=
                          'Adaptive' || has(self.adaptive)) && (self.type != 'Webhook' || has(self.webhook)) &&
                          (self.type != 'Schedule' || has(self.schedule))
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: each entry needs its own id
                      rule: >-
                        self.all(a, !has(a.id) || a.id == '' || self.exists_one(b, has(b.id) && b.id ==
                        a.id))
                  counter:
                    properties:
                      bufferSize:
                        description: "How much to keep free: a number, or a percentage of the total."
                        maxLength: 3
                        minimum: 0
                        pattern: ^[1-9][0-9]?%$
                        x-kubernetes-int-or-string: true
                      key:
                        minLength: 1
                        type: string
                      maxBufferSize:
                        description: The most that a percentage comes to.
                        format: int64
                        minimum: 0
                        type: integer
                      maxCapacity:
                        format: int64
                        minimum: 1
                        type: integer
                      minBufferSize:
                        description: The least that a percentage comes to.
                        format: int64
                        minimum: 0
                        type: integer
                      minCapacity:
                        format: int64
                        minimum: 0
                        type: integer
                      partySize:
                        description: Free seats count only where a whole party of this many fits.
                        format: int64
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      selector:
                        description: Only servers that fit, and can still be allocated, count as free room.
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  maxLength: 317
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    maxLength: 63
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                              x-kubernetes-validations:
                              - message: only In and NotIn take values, and they need some
                                rule: >-
                                  (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                  0)
                            maxItems: 32
                            type: array
                          matchLabels:
                            additionalProperties:
                              maxLength: 63
                              type: string
                            type: object
                        type: object
                    required:
                    - key
                    - bufferSize
                    - maxCapacity
                    type: object
                    x-kubernetes-validations:
                    - message: minCapacity must not be above maxCapacity
                      rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                    - message: bufferSize must not be above maxCapacity
                      rule: type(self.bufferSize) == string || self.bufferSize <= self.maxCapacity
                    - message: minBufferSize and maxBufferSize are only for a percentage
                      rule: >-
                        type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                        has(self.maxBufferSize))
                    - message: maxBufferSize must not be below minBufferSize
                      rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                  list:
                    properties:
                      bufferSize:
                        description: "How much to keep free: a number, or a percentage of the total."
                        maxLength: 3
                        minimum: 0
                        pattern: ^[1-9][0-9]?%$
                        x-kubernetes-int-or-string: true
                      key:
                        minLength: 1
                        type: string
                      maxBufferSize:
                        description: The most that a percentage comes to.
                        format: int64
                        minimum: 0
                        type: integer
                      maxCapacity:
                        format: int64
                        minimum: 1
                        type: integer
                      minBufferSize:
                        description: The least that a percentage comes to.
                        format: int64
                        minimum: 0
                        type: integer
                      minCapacity:
                        format: int64
                        minimum: 0
                        type: integer
                      partySize:
                        description: Free seats count only where a whole party of this many fits.
                        format: int64
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      selector:
                        description: Only servers that fit, and can still be allocated, count as free room.
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  maxLength: 317
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    maxLength: 63
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                              x-kubernetes-validations:
                              - message: only In and NotIn take values, and they need some
                                rule: >-
                                  (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                  0)
                            maxItems: 32
                            type: array
                          matchLabels:
                            additionalProperties:
                              maxLength: 63
                              type: string
                            type: object
                        type: object
                    required:
                    - key
                    - bufferSize
                    - maxCapacity
                    type: object
                    x-kubernetes-validations:
                    - message: minCapacity must not be above maxCapacity
                      rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                    - message: bufferSize must not be above maxCapacity
                      rule: type(self.bufferSize) == string || self.bufferSize <= self.maxCapacity
                    - message: minBufferSize and maxBufferSize are only for a percentage
                      rule: >-
                        type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                        has(self.maxBufferSize))
                    - message: maxBufferSize must not be below minBufferSize
                      rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                  schedule:
                    properties:
                      activePeriod:
                        properties:
                          duration:
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration such as 90s or 1h30m
                              rule: self == '' || duration(self) >= duration('0s')
                          startCron:
                            maxLength: 256
                            pattern: >-
                              ^\s*(([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0*[1-9][0-9]*)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0*[1-9][0-9]*)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/0*[1-9][0-9]*)?)*\s+([*?]|(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat))(-(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/0*[1-9][0-9]*)?(,([*?]|(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat))(-(0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/0*[1-9][0-9]*)?)*|@(yearly|annually|monthly|weekly|daily|midnight|hourly|every ([0-9.]+(ns|us|µs|ms|s|m|h))+))?\s*$
                            type: string
                          timezone:
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be an IANA zone
                              rule: self == '' || timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                        type: object
                      between:
                        properties:
                          end:
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be an RFC 3339 time
                              rule: self == '' || timestamp(self) == timestamp(self)
                          start:
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be an RFC 3339 time
                              rule: self == '' || timestamp(self) == timestamp(self)
                        type: object
                        x-kubernetes-validations:
                        - message: end must not be before start
                          rule: "!has(self.start) || !has(self.end) || self.start == '' || self.end == '' || timestamp(self.start) <= timestamp(self.end)"
                      policy:
                        description: A policy, or an entry of a chain. Only the block that its type names is read.
                        properties:
                          adaptive:
                            properties:
                              counter:
                                description: Keep seats of this counter free, and not whole servers.
                                minLength: 1
                                type: string
                              list:
                                description: Keep seats of this list free, and not whole servers.
                                minLength: 1
                                type: string
                              maxBufferSize:
                                description: The most to keep free, in servers or seats.
                                format: int64
                                minimum: 1
                                type: integer
                              maxReplicas:
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                              minBufferSize:
                                description: The least to keep free, in servers or seats; 1 unless set.
                                format: int64
                                minimum: 0
                                type: integer
                              minReplicas:
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                              missRate:
                                description: The share of requests that may find no server, from 0.001% to 50%.
                                maxLength: 16
                                pattern: ^(0?\.([1-9]|0[1-9]|00[1-9])[0-9]*|([1-9]|[1-4][0-9])(\.[0-9]+)?|50(\.0+)?)%$
                                type: string
                              partySize:
                                description: Free seats count only where a whole party of this many fits.
                                format: int64
                                maximum: 1000000
                                minimum: 1
                                type: integer
                            required:
                            - missRate
                            - maxReplicas
                            type: object
                            x-kubernetes-validations:
                            - message: minReplicas must not be above maxReplicas
                              rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                            - message: maxBufferSize must not be below minBufferSize
                              rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                            - message: takes a counter or a list, not both
                              rule: "!(has(self.counter) && has(self.list))"
                            - message: partySize needs a counter or a list
                              rule: "!has(self.partySize) || has(self.counter) || has(self.list)"
                          buffer:
                            properties:
                              bufferSize:
                                description: "How much to keep free: a number, or a percentage of the total."
                                maxLength: 3
                                minimum: 0
                                pattern: ^[1-9][0-9]?%$
                                x-kubernetes-int-or-string: true
                              maxBufferSize:
                                description: The most that a percentage comes to.
                                format: int64
                                minimum: 0
                                type: integer
                              maxReplicas:
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                              minBufferSize:
                                description: The least that a percentage comes to.
                                format: int64
                                minimum: 0
                                type: integer
                              minReplicas:
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                              reservedInBuffer:
                                description: False counts Reserved servers as in use; true unless set.
                                type: boolean
                            required:
                            - bufferSize
                            - maxReplicas
                            type: object
                            x-kubernetes-validations:
                            - message: minReplicas must not be above maxReplicas
                              rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
                            - message: minBufferSize and maxBufferSize are only for a percentage
                              rule: >-
                                type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                                has(self.maxBufferSize))
                            - message: maxBufferSize must not be below minBufferSize
                              rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                          counter:
                            properties:
                              bufferSize:
                                description: "How much to keep free: a number, or a percentage of the total."
                                maxLength: 3
                                minimum: 0
                                pattern: ^[1-9][0-9]?%$
                                x-kubernetes-int-or-string: true
                              key:
                                minLength: 1
                                type: string
                              maxBufferSize:
                                description: The most that a percentage comes to.
                                format: int64
                                minimum: 0
                                type: integer
                              maxCapacity:
                                format: int64
                                minimum: 1
                                type: integer
                              minBufferSize:
                                description: The least that a percentage comes to.
                                format: int64
                                minimum: 0
                                type: integer
                              minCapacity:
                                format: int64
                                minimum: 0
                                type: integer
                              partySize:
                                description: Free seats count only where a whole party of this many fits.
                                format: int64
                                maximum: 1000000
                                minimum: 1
                                type: integer
                              selector:
                                description: Only servers that fit, and can still be allocated, count as free room.
                                properties:
                                  matchExpressions:
                                    items:
                                      properties:
                                        key:
                                          maxLength: 317
                                          type: string
                                        operator:
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                          type: string
                                        values:
                                          items:
                                            maxLength: 63
                                            type: string
                                          type: array
                                      required:
                                      - key
                                      - operator
                                      type: object
                                      x-kubernetes-validations:
                                      - message: only In and NotIn take values, and they need some
                                        rule: >-
                                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                          0)
                                    maxItems: 32
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      maxLength: 63
                                      type: string
                                    type: object
                                type: object
                            required:
                            - key
                            - bufferSize
                            - maxCapacity
                            type: object
                            x-kubernetes-validations:
                            - message: minCapacity must not be above maxCapacity
                              rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                            - message: minBufferSize and maxBufferSize are only for a percentage
                              rule: >-
                                type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                                has(self.maxBufferSize))
                            - message: maxBufferSize must not be below minBufferSize
                              rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                          list:
                            properties:
                              bufferSize:
                                description: "How much to keep free: a number, or a percentage of the total."
                                maxLength: 3
                                minimum: 0
                                pattern: ^[1-9][0-9]?%$
                                x-kubernetes-int-or-string: true
                              key:
                                minLength: 1
                                type: string
                              maxBufferSize:
                                description: The most that a percentage comes to.
                                format: int64
                                minimum: 0
                                type: integer
                              maxCapacity:
                                format: int64
                                minimum: 1
                                type: integer
                              minBufferSize:
                                description: The least that a percentage comes to.
                                format: int64
                                minimum: 0
                                type: integer
                              minCapacity:
                                format: int64
                                minimum: 0
                                type: integer
                              partySize:
                                description: Free seats count only where a whole party of this many fits.
                                format: int64
                                maximum: 1000000
                                minimum: 1
                                type: integer
                              selector:
                                description: Only servers that fit, and can still be allocated, count as free room.
                                properties:
                                  matchExpressions:
                                    items:
                                      properties:
                                        key:
                                          maxLength: 317
                                          type: string
                                        operator:
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                          type: string
                                        values:
                                          items:
                                            maxLength: 63
                                            type: string
                                          type: array
                                      required:
                                      - key
                                      - operator
                                      type: object
                                      x-kubernetes-validations:
                                      - message: only In and NotIn take values, and they need some
                                        rule: >-
                                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                          0)
                                    maxItems: 32
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      maxLength: 63
                                      type: string
                                    type: object
                                type: object
                            required:
                            - key
                            - bufferSize
                            - maxCapacity
                            type: object
                            x-kubernetes-validations:
                            - message: minCapacity must not be above maxCapacity
                              rule: "!has(self.minCapacity) || self.minCapacity <= self.maxCapacity"
                            - message: minBufferSize and maxBufferSize are only for a percentage
                              rule: >-
                                type(self.bufferSize) == string || !(has(self.minBufferSize) ||
                                has(self.maxBufferSize))
                            - message: maxBufferSize must not be below minBufferSize
                              rule: "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize"
                          type:
                            enum:
                            - Buffer
                            - Counter
                            - List
                            - Adaptive
                            - Webhook
                            - Wasm
                            type: string
                          wasm:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          webhook:
                            properties:
                              caBundle:
                                description: PEM certificates in base64, to trust in place of the system's.
                                pattern: >-
                                  ^$|^[A-Za-z0-9+/\s]*(QkVHSU4gQ0VSVElGSUNB|R0lOIENFUlRJRklDQVRF|RUdJTiBDRVJUSUZJQ0FU)[A-Za-z0-9+/=\s]*$
                                type: string
                              service:
                                properties:
                                  name:
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    maxLength: 63
                                    type: string
                                  path:
                                    maxLength: 2048
                                    type: string
                                  port:
                                    maximum: 65535
                                    minimum: 1
                                    type: integer
                                required:
                                - name
                                type: object
                              url:
                                maxLength: 2048
                                pattern: ^(https?://[^/?# ].*)?$
                                type: string
                            type: object
                            x-kubernetes-validations:
                            - message: needs either url or service
                              rule: (has(self.url) && self.url != '') != has(self.service)
                        required:
                        - type
                        type: object
                        x-kubernetes-validations:
                        - message: "Wasm policies are not supported: serve the module's logic as a Webhook"
                          rule: self.type != 'Wasm'
                        - message: the block that the type names is missing
                          rule: >-
                            (self.type != 'Buffer' || has(self.buffer)) && (self.type != 'Counter' ||
                            has(self.counter)) && (self.type != 'List' || has(self.list)) && (self.type !=
                            'Adaptive' || has(self.adaptive)) && (self.type != 'Webhook' || has(self.webhook))
                    required:
                    - policy
                    type: object
                  type:
                    enum:
                    - Buffer
                    - Counter
                    - List
                    - Adaptive
                    - Webhook
                    - Schedule
                    - Chain
                    - Wasm
                    type: string
                  wasm:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  webhook:
                    properties:
                      caBundle:
                        description: PEM certificates in base64, to trust in place of the system's.
                        pattern: >-
                          ^$|^[A-Za-z0-9+/\s]*(QkVHSU4gQ0VSVElGSUNB|R0lOIENFUlRJRklDQVRF|RUdJTiBDRVJUSUZJQ0FU)[A-Za-z0-9+/=\s]*$
                        type: string
                      service:
                        properties:
                          name:
                            maxLength: 63
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          namespace:
                            maxLength: 63
                            type: string
                          path:
                            maxLength: 2048
                            type: string
                          port:
                            maximum: 65535
                            minimum: 1
                            type: integer
                        required:
                        - name
                        type: object
                      url:
                        maxLength: 2048
                        pattern: ^(https?://[^/?# ].*)?$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: needs either url or service
                      rule: (has(self.url) && self.url != '') != has(self.service)
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: "Wasm policies are not supported: serve the module's logic as a Webhook"
                  rule: self.type != 'Wasm'
                - message: the block that the type names is missing
                  rule: >-
                    (self.type != 'Buffer' || has(self.buffer)) && (self.type != 'Counter' ||
                    has(self.counter)) && (self.type != 'List' || has(self.list)) && (self.type !=
                    'Adaptive' || has(self.adaptive)) && (self.type != 'Webhook' || has(self.webhook)) &&
                    (self.type != 'Schedule' || has(self.schedule)) && (self.type != 'Chain' ||
                    has(self.chain))
              scaleDown:
                properties:
                  delay:
                    description: How long a smaller size must stand before the Fleet shrinks to it.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 1h30m
                      rule: self == '' || duration(self) >= duration('0s')
                  maxStep:
                    description: The most servers, or the largest share, that one shrink removes.
                    maxLength: 3
                    minimum: 1
                    pattern: ^[1-9][0-9]?%$
                    x-kubernetes-int-or-string: true
                type: object
              sync:
                description: >-
                  Paces shrinking and webhook calls; every 30 seconds unless set. Growth never
                  waits.
                properties:
                  fixedInterval:
                    properties:
                      seconds:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                    type: object
                  type:
                    enum:
                    - FixedInterval
                    type: string
                type: object
            required:
            - fleetName
            - policy
            type: object
            x-kubernetes-validations:
            - message: each Fleet may be named once
              rule: "!has(self.overflow) || self.overflow.all(a, a.fleetName != self.fleetName && self.overflow.exists_one(b, b.fleetName == a.fleetName))"
          status:
            default:
              observedGeneration: -1
            description: It has all the fields of a FleetAutoscaler's status.
            properties:
              ableToScale:
                type: boolean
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
              controlledFleet:
                description: >-
                  The Fleet that this scaler is in charge of, so that a new leader keeps the
                  incumbent.
                type: string
              currentReplicas:
                maximum: 2147483647
                type: integer
              desiredReplicas:
                maximum: 2147483647
                type: integer
              fleets:
                description: With overflow, each Fleet's share of the servers, in their order.
                items:
                  properties:
                    desiredReplicas:
                      maximum: 2147483647
                      type: integer
                    fleetName:
                      type: string
                    overflows:
                      description: Whether a later Fleet takes what this one cannot hold.
                      type: boolean
                    reason:
                      description: Why it is no more than that.
                      type: string
                  type: object
                type: array
              lastAppliedPolicy:
                type: string
              lastScaleTime:
                format: date-time
                nullable: true
                type: string
              lease:
                description: >-
                  The Lease of the autoscaler that wrote this, as NAMESPACE/NAME. While nobody
                  renews it, the status is old.
                type: string
              memory:
                description: What an Adaptive policy has learnt, kept for the next leader.
                type: string
              observedGeneration:
                format: int64
                type: integer
              reason:
                description: One line on why the size is what it is.
                type: string
              scalingLimited:
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
