{{- $values := .Values.redis }}{{ $of := list . "redis" }}
{{- if and (eq $values.mode "external") (not $values.url) }}
{{- fail "redis.mode=external needs redis.url" }}
{{- end }}
{{- if and (eq $values.mode "auto") $values.url }}
{{- fail "redis.url needs redis.mode=external" }}
{{- end }}
{{- if eq (include "muster.redisMode" .) "bundled" }}
{{- if not $values.passwordSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "muster.name" $of) }}
{{- if and (ne .Values.tls.source "generated") (not $kept) }}
{{- fail "with this tls.source the chart makes nothing at random, so that it renders the same every time: create a Secret with the key `password` and name it in redis.passwordSecret" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "muster.metadata" (list . "" "redis") | nindent 2 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $kept | quote }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" (list . "" "redis") | nindent 2 }}
spec:
  replicas: 1
  # With two at once, an allocator and the autoscaler could each reach a different one.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "muster.selector" $of | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.componentLabels" $of | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "muster.placement" $of | nindent 6 }}
      containers:
        - name: redis
          image: {{ $values.image | quote }}
          command: [redis-server]
          # Every key expires, and none is worth a disk.
          args: [--save, "", --maxmemory, {{ include "muster.text" $values.maxMemory | quote }}, --maxmemory-policy, volatile-lru, --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "muster.redisSecret" . | quote }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 3
          livenessProbe:
            tcpSocket: {port: redis}
          resources: {{ toJson $values.resources }}
          {{- include "muster.confined" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list . "" "redis") | nindent 2 }}
spec:
  selector:
    {{- include "muster.selector" $of | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
