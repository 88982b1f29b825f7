{{- if .Values.allocator.enabled }}
{{- $values := .Values.allocator }}{{ $tls := .Values.tls }}
{{- $name := include "muster.name" (list . "allocator") }}
{{- $split := ne (int $values.httpPort) (int $values.grpcPort) }}
{{- $http := ternary "http" "https" (eq $tls.source "none") }}

{{- $labels := dict }}
{{- if $values.joinAgonesService }}
{{- if eq $tls.source "generated" }}
{{- fail "allocator.joinAgonesService needs certificates that its clients trust: set tls.source=existing" }}
{{- else if $values.dryRun }}
{{- fail "allocator.joinAgonesService with allocator.dryRun would hand players servers without allocating them" }}
{{- end }}
{{- $labels = dict "multicluster.agones.dev/role" "allocator" }}
{{- end }}

{{- $ports := dict $http $values.httpPort "replicas" (include "muster.replicaPort" .) }}
{{- if $split }}{{ $_ := set $ports "grpc" $values.grpcPort }}{{ end }}
{{- $args := list
  (printf "--http-port=%d" (int $values.httpPort))
  (printf "--grpc-port=%d" (int $values.grpcPort))
  (printf "--replica-port=%s" $ports.replicas)
  (printf "--http-unallocated-status-code=%d" (int $values.unallocatedStatusCode))
  (printf "--max-connection-age=%s" $values.maxConnectionAge)
  (printf "--idle-timeout=%s" (dig "idleTimeout" "120s" $values))
  (printf "--share-writes=%t" (dig "shareWrites" false $values))
  (printf "--handling=%s" (dig "handling" "seats" $values))
  (printf "--lease-name=%s-allocator" (include "muster.fullname" .))
  (printf "--dry-run=%t" $values.dryRun)
  (printf "--allocation-log=%t" $values.allocationLog)
  (printf "--allocation-events=%t" $values.allocationEvents) }}
{{- if $values.recordClient }}{{ $args = append $args "--record-client" }}{{ end }}
{{- with $values.maxListCapacity }}{{ $args = append $args (printf "--max-list-capacity=%d" (int .)) }}{{ end }}
{{- if and $values.joinAgonesService .Values.serviceMonitor.enabled }}{{ $args = append $args "--hide-metrics" }}{{ end }}

{{- $secrets := dict }}
{{- if eq $tls.source "none" }}
{{- $args = append $args "--disable-tls" }}
{{- else }}
{{- $existing := eq $tls.source "existing" }}
{{- $_ := set $secrets "tls" (dict "secretName" (ternary $tls.serverSecret (print $name "-server") $existing)) }}
{{- $args = append $args "--tls-dir=/etc/muster/tls" }}
{{- if include "muster.hasOwnIssuer" . }}
{{- $_ := set $secrets "internal" (dict "secretName" (print $name "-internal")) }}
{{- $args = append $args "--extra-tls-dir=/etc/muster/internal" }}
{{- end }}
{{- if $tls.mutual }}
{{- $own := dict "secretName" (print $name "-client") "items" (list (dict "key" "ca.crt" "path" "ca.crt")) }}
{{- $_ := set $secrets "clients" (ternary (dict "secretName" $tls.clientCaSecret) $own $existing) }}
{{- $args = append $args "--client-ca-dir=/etc/muster/clients" }}
{{- else }}
{{- $args = append $args "--disable-mtls" }}
{{- end }}
{{- end }}

{{- $api := include "muster.apiService" . | fromYaml }}
{{- if $api.enabled }}
{{- $_ := set $ports "api" $api.port }}
{{- $_ := set $secrets "api" (dict "secretName" ($api.tlsSecret | default (print $name "-api"))) }}
{{- $args = concat $args (list (printf "--api-port=%d" (int $api.port)) "--api-tls-dir=/etc/muster/api") }}
{{- end }}

{{- $configMaps := dict }}
{{- with $values.clients }}
{{- $_ := set $configMaps "rights" (dict "name" (print $name "-clients")) }}
{{- $args = append $args "--clients-file=/etc/muster/rights/clients.yaml" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "muster.metadata" (list $ "-clients" "allocator") | nindent 2 }}
data:
  clients.yaml: |
    {{- dict "clients" . | toYaml | nindent 4 }}
---
{{- end }}
{{- /* A kubelet may take a minute to renew a mounted Secret. New pods have it for certain. */}}
{{- with $tls.rotation }}{{ $_ := set $labels "muster.dev/tls-rotation" . }}{{ end }}
{{ include "muster.deployment" (dict "root" . "component" "allocator" "args" $args "ports" $ports "labels" $labels "secrets" $secrets "configMaps" $configMaps) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list . "" "allocator") | nindent 2 }}
  {{- with $values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- $service := $values.service }}{{ $headless := eq (toString $service.clusterIP) "None" }}
  {{- if and $headless (ne $service.type "ClusterIP") }}
  {{- fail "allocator.service.clusterIP=None needs the type ClusterIP" }}
  {{- else if and (eq $service.type "ClusterIP") (or $service.nodePort $service.grpcNodePort $service.externalTrafficPolicy) }}
  {{- fail "allocator.service's node ports and externalTrafficPolicy need the type NodePort or LoadBalancer" }}
  {{- end }}
  type: {{ $service.type }}
  {{- range $field := list "clusterIP" "loadBalancerIP" "loadBalancerSourceRanges" "externalTrafficPolicy" }}
  {{- with get $service $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "muster.selector" (list . "allocator") | nindent 4 }}
  ports:
    {{- /* Istio takes a port named http for HTTP/1.1, and looks at the traffic of one whose name it does not know. */}}
    - name: {{ ternary "allocation" $http (and (eq $http "http") (not $split)) }}
      port: {{ ternary $values.httpPort $service.httpPort $headless }}
      targetPort: {{ $http }}
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
      {{- with $service.appProtocol }}
      appProtocol: {{ quote . }}
      {{- end }}
    {{- if $split }}
    - name: grpc
      port: {{ ternary $values.grpcPort $service.grpcPort $headless }}
      targetPort: grpc
      {{- with $service.grpcNodePort }}
      nodePort: {{ . }}
      {{- end }}
      {{- with $service.grpcAppProtocol }}
      appProtocol: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}
