{{/* Where a pod runs, and as whom. */}}
{{- define "muster.placement" -}}
{{- $ := first . }}{{ $values := get $.Values (last .) -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- $user := dig "runAsUser" "auto" $.Values.AsMap }}
  {{- if eq (toString $user) "auto" }}{{ $user = ternary "none" 65532 ($.Capabilities.APIVersions.Has "security.openshift.io/v1") }}{{ end }}
  {{- if ne (toString $user) "none" }}
  runAsUser: {{ int64 $user }}
  runAsGroup: {{ int64 $user }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- $values = deepCopy $values }}
{{- if dig "preferAgonesSystemPool" true $.Values.AsMap }}
{{- $pool := "agones.dev/agones-system" }}
{{- $toleration := dict "key" $pool "operator" "Equal" "value" "true" "effect" "NoExecute" }}
{{- $_ := set $values "tolerations" (append ($values.tolerations | default list) $toleration | uniq) }}
{{- $preference := dict "weight" 1 "preference" (dict "matchExpressions" (list (dict "key" $pool "operator" "Exists"))) }}
{{- $affinity := $values.affinity | default dict }}
{{- $nodes := $affinity.nodeAffinity | default (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $preference)) }}
{{- $_ := set $values "affinity" (set $affinity "nodeAffinity" $nodes) }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "muster.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
The Deployment of either service. Takes a dict of root, component, args, ports, labels, and
the source of each folder under /etc/muster: in secrets, or else in configMaps.
*/}}
{{- define "muster.deployment" -}}
{{- $ := .root }}{{ $of := list $ .component }}{{ $values := get $.Values .component }}
{{- $secrets := .secrets }}{{ $redis := $.Values.redis }}
{{- $args := concat .args (list "--admin-port=8080" (printf "--log-level=%s" $.Values.logLevel) (printf "--readiness-shutdown-duration=%ds" (int $.Values.drainSeconds))) }}
{{- with $.Values.namespaces }}{{ $args = append $args (printf "--namespaces=%s" (join "," .)) }}{{ end }}
{{- if and (eq $redis.mode "external") $redis.caSecret }}
{{- $_ := set $secrets "redis" (dict "secretName" $redis.caSecret) }}
{{- $args = append $args "--redis-ca-file=/etc/muster/redis/ca.crt" }}
{{- end }}
{{- $volumes := dict }}
{{- range $name, $source := $secrets }}{{ $_ := set $volumes $name (dict "name" $name "secret" $source) }}{{ end }}
{{- range $name, $source := .configMaps }}{{ $_ := set $volumes $name (dict "name" $name "configMap" $source) }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" (list $ "" .component) | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $values) }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "muster.selector" $of | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "muster.selector" $of | fromYaml) .labels $values.podLabels ($.Values.commonLabels | default dict) | toJson }}
      annotations: {{ merge (deepCopy $values.podAnnotations) (dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" "prometheus.io/path" "/metrics") | toJson }}
    spec:
      serviceAccountName: {{ include "muster.fullname" $ }}-{{ .component }}
      # The drain, and then the time that the last writes may take.
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 30 }}
      {{- include "muster.placement" $of | nindent 6 }}
      topologySpreadConstraints:
        {{- with $values.topologySpreadConstraints }} {{ toJson . }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "muster.selector" $of | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: {{ .component }}
          {{- $image := printf "%s:%s" $.Values.image.repository (include "muster.text" $.Values.image.tag | default $.Chart.AppVersion) }}
          {{- with $.Values.image.digest }}{{ $image = printf "%s@%s" $.Values.image.repository . }}{{ end }}
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [muster-{{ .component }}]
          args:
            {{- concat $args $values.extraArgs | toYaml | nindent 12 }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- if ne (include "muster.redisMode" $) "none" }}
            - name: REDIS_URL
              value: {{ ternary $redis.url (printf "redis://%s:6379" (include "muster.name" (list $ "redis"))) (eq $redis.mode "external") | quote }}
            {{- with include "muster.redisSecret" $ }}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: password}
            {{- end }}
            {{- end }}
            {{- $extra := dict }}
            {{- range concat ($.Values.extraEnv | default list) ($values.extraEnv | default list) }}
            {{- $_ := set $extra .name . }}
            {{- end }}
            {{- range concat ($.Values.extraEnv | default list) ($values.extraEnv | default list) }}
            {{- /* In their order, since one may refer to another. Of two with one name, the later counts. */}}
            {{- with get $extra .name }}
            - {{ toJson . }}
            {{- $_ := unset $extra .name }}
            {{- end }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
            {{- range $name, $port := .ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 3
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /live, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson $values.resources }}
          {{- include "muster.confined" . | nindent 10 }}
          {{- with $volumes }}
          volumeMounts:
            {{- range $name, $_ := . }}
            - {name: {{ $name }}, mountPath: /etc/muster/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range . }}
        - {{ toJson . }}
        {{- end }}
          {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "muster.metadata" (list $ "" .component) | nindent 2 }}
spec:
  maxUnavailable: {{ $values.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "muster.selector" $of | nindent 6 }}
{{- end }}
