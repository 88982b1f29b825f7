openapi: 3.0.3
info:
  title: muster allocation
  version: 0.1.0
  description: The REST form of the allocation service. allocation.md gives the rules.
  license: {name: Apache-2.0}
paths:
  /gameserverallocation:
    post:
      operationId: allocate
      summary: Grants a server, or seats on one. Needs a client certificate unless mTLS is off.
      parameters:
        - name: Idempotency-Key
          in: header
          description: The same key in a namespace gets the same server, and acts once.
          schema: {type: string, minLength: 1, maxLength: 255}
        - name: Prefer
          in: header
          description: "`wait=N` waits up to N seconds, at most 600. `handling=seats`, `strict` or `lenient` says which actions must apply in full: added values and Increments, all, or none. `priority=N` is from 0 to 9. `max-latency` and `good-latency` are in milliseconds."
          schema: {type: string}
          example: wait=30, handling=strict
        - name: Muster-Latencies
          in: header
          description: Milliseconds to each cluster or region, for the match or for each player.
          schema: {type: string}
          example: eu=23, us=(95 88 102)
        - name: X-Request-Id
          in: header
          description: Shown in the allocation log.
          schema: {type: string}
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Request"}
      responses:
        "200":
          description: The server, after this request's actions.
          headers:
            Muster-Replayed: {description: An earlier request with this Idempotency-Key was granted this server., schema: {type: boolean}}
            Muster-Cluster: {description: The clusterName of the policy that served it., schema: {type: string}}
            Muster-Unacknowledged: {description: Why the game was not waited for., schema: {type: string, enum: [never_acknowledged, stale_watch]}}
            Muster-Dry-Run: {description: This was a dry run; no server was changed., schema: {type: boolean}}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Grant"}
        "400": {description: The request is invalid or no policy applies., content: &error {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
        "403": {description: The request is outside the client's rights., content: *error}
        "409": {description: Other writers kept winning. Nothing was allocated., content: *error}
        "413": {description: The body is over 1 MiB., content: *error}
        "429": {description: No server fits., content: *error}
        "500": {description: The API server refused the write., content: *error}
        "503":
          description: Overloaded, stopping or cut off. Nothing was allocated.
          headers:
            Retry-After: {schema: {type: integer}}
          content: *error
        "504": {description: A server may have been allocated. Retry with the same key., content: *error}
  /gameserverallocation/lookup:
    post:
      operationId: lookup
      summary: Says what has become of the same body with the same key. Allocates nothing.
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          schema: {type: string, minLength: 1, maxLength: 255}
        - name: Prefer
          in: header
          description: "`wait=N` answers when the state changes, or differs from `seen`."
          schema: {type: string}
          example: wait=60, seen=Allocated
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Request"}
      responses:
        "200":
          description: Where the key stands.
          content:
            application/json:
              schema:
                type: object
                properties:
                  state: {type: string, enum: [Waiting, Allocated, Ended]}
                  server: {$ref: "#/components/schemas/Grant"}
                  reason: {type: string, description: "Shutdown, Unhealthy, Ready, Reserved, Left, Released, Reclaimed or Deleted."}
                  unreachable: {type: boolean, description: Whether the node of an Allocated server is dead.}
                  gameServerName: {type: string}
        "404": {description: This replica knows nothing of the key., content: *error}
        default: {description: As for an allocation. A retry is safe., content: *error}
  /gameserverallocation/search:
    post:
      operationId: search
      summary: Lists the servers that fit, in the order in which they would be granted. Writes nothing.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 1000, default: 100}}
        - {name: pageToken, in: query, schema: {type: string}}
        - {name: Muster-Latencies, in: header, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Request"}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                properties:
                  servers:
                    type: array
                    items:
                      allOf:
                        - {$ref: "#/components/schemas/Grant"}
                        - type: object
                          properties:
                            state: {type: string, enum: [Ready, Allocated]}
                            cluster: {type: string}
                  nextPageToken: {type: string, description: Empty on the last page.}
                  unansweredClusters:
                    type: array
                    items:
                      type: object
                      properties:
                        cluster: {type: string}
                        error: {type: string}
        default: {description: As for an allocation. A retry is safe., content: *error}
  /gameserverallocation/release:
    post:
      operationId: release
      summary: Takes back what the same body was granted with the same key.
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          schema: {type: string, minLength: 1, maxLength: 255}
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Request"}
      responses:
        "200":
          description: Released, now or before.
          content:
            application/json:
              schema:
                type: object
                properties:
                  gameServerName: {type: string}
                  shutDown: {type: boolean}
                  repeated: {type: boolean}
                  countersLeft: {type: array, items: {type: string}}
        "400": {description: The body is not the grant's or the grant left no record., content: *error}
        "403": {description: The request is outside the client's rights., content: *error}
        "404": {description: No server holds the key., content: *error}
        default: {description: As for an allocation. A retry is safe., content: *error}
components:
  schemas:
    Int64:
      type: string
      format: int64
      description: A request may also give it as a number.
    Strings:
      type: array
      items: {type: string}
    StringMap:
      type: object
      additionalProperties: {type: string}
    Metadata:
      type: object
      properties:
        labels: {$ref: "#/components/schemas/StringMap"}
        annotations: {$ref: "#/components/schemas/StringMap"}
    Selector:
      type: object
      description: Bounds are inclusive, and a maximum of 0 is none.
      properties:
        gameServerState: {type: string, enum: [READY, ALLOCATED], default: READY}
        matchLabels: {$ref: "#/components/schemas/StringMap"}
        matchExpressions:
          type: array
          items:
            type: object
            properties:
              key: {type: string}
              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist], default: In}
              values: {$ref: "#/components/schemas/Strings"}
        counters:
          type: object
          additionalProperties:
            type: object
            properties:
              minCount: {$ref: "#/components/schemas/Int64"}
              maxCount: {$ref: "#/components/schemas/Int64"}
              minAvailable: {$ref: "#/components/schemas/Int64"}
              maxAvailable: {$ref: "#/components/schemas/Int64"}
        lists:
          type: object
          additionalProperties:
            type: object
            properties:
              containsValue: {type: string}
              minAvailable: {$ref: "#/components/schemas/Int64"}
              maxAvailable: {$ref: "#/components/schemas/Int64"}
    Request:
      type: object
      properties:
        namespace: {type: string, default: default}
        gameServerSelectors:
          type: array
          description: The first with any match wins.
          maxItems: 100
          items: {$ref: "#/components/schemas/Selector"}
        preferredGameServerSelectors:
          type: array
          deprecated: true
          description: Read, and then requiredGameServerSelector, only when gameServerSelectors is empty.
          items: {$ref: "#/components/schemas/Selector"}
        requiredGameServerSelector: {$ref: "#/components/schemas/Selector"}
        scheduling: {type: string, enum: [Packed, Distributed], default: Packed}
        priorities:
          type: array
          maxItems: 16
          items:
            type: object
            properties:
              type: {type: string, enum: [Counter, List], default: Counter}
              key: {type: string}
              order: {type: string, enum: [Ascending, Descending], default: Ascending}
        metadata: {$ref: "#/components/schemas/Metadata"}
        metaPatch: {$ref: "#/components/schemas/Metadata"}
        counters:
          type: object
          additionalProperties:
            type: object
            properties:
              action: {type: string, enum: [Increment, Decrement]}
              amount: {$ref: "#/components/schemas/Int64"}
              capacity: {$ref: "#/components/schemas/Int64"}
        lists:
          type: object
          additionalProperties:
            type: object
            properties:
              capacity: {$ref: "#/components/schemas/Int64"}
              addValues: {$ref: "#/components/schemas/Strings"}
              deleteValues: {$ref: "#/components/schemas/Strings"}
        multiClusterSetting:
          type: object
          properties:
            enabled: {type: boolean}
            policySelector:
              type: object
              properties:
                matchLabels: {$ref: "#/components/schemas/StringMap"}
    Grant:
      type: object
      properties:
        gameServerName: {type: string}
        address: {type: string}
        addresses:
          type: array
          items:
            type: object
            properties:
              type: {type: string}
              address: {type: string}
        ports:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              port: {type: integer, format: int32}
        nodeName: {type: string}
        source: {type: string, description: "`local`, or the endpoint of the cluster that granted it."}
        metadata: {$ref: "#/components/schemas/Metadata"}
        counters:
          type: object
          additionalProperties:
            type: object
            properties:
              count: {$ref: "#/components/schemas/Int64"}
              capacity: {$ref: "#/components/schemas/Int64"}
        lists:
          type: object
          additionalProperties:
            type: object
            properties:
              values: {$ref: "#/components/schemas/Strings"}
              capacity: {$ref: "#/components/schemas/Int64"}
    Error:
      type: object
      properties:
        code: {type: integer, description: The gRPC code.}
        message: {type: string}
        details:
          type: array
          description: For a miss, a google.rpc.ErrorInfo for each fleet.
          items:
            type: object
            properties:
              "@type": {type: string}
              domain: {type: string}
              reason: {type: string, enum: [NO_SERVERS, NO_MATCH]}
              metadata: {$ref: "#/components/schemas/StringMap"}
