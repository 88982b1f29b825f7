{{- if .Values.networkPolicy.enabled }}
{{- $values := .Values.networkPolicy }}
{{- $admin := dict "from" $values.metricsFrom "ports" (list (dict "port" 8080)) }}
{{- $rules := dict }}
{{- if .Values.allocator.enabled }}
{{- $ports := list (dict "port" .Values.allocator.httpPort) (dict "port" .Values.allocator.grpcPort) | uniq }}
{{- $own := dict "podSelector" (dict "matchLabels" (include "muster.selector" (list . "allocator") | fromYaml)) }}
{{- $replicas := dict "from" (list $own) "ports" (list (dict "port" (include "muster.replicaPort" . | int))) }}
{{- $_ := set $rules "allocator" (list (dict "from" $values.allocatorFrom "ports" $ports) $admin $replicas) }}
{{- $api := include "muster.apiService" . | fromYaml }}
{{- if $api.enabled }}
{{- /* No selector can name the API server. The port itself admits nobody else. */}}
{{- $_ := set $rules "allocator" (append $rules.allocator (dict "ports" (list (dict "port" $api.port)))) }}
{{- end }}
{{- end }}
{{- if .Values.autoscaler.enabled }}
{{- $_ := set $rules "autoscaler" (list (dict "from" $values.webhookFrom "ports" (list (dict "port" 8000))) $admin) }}
{{- end }}
{{- if eq (include "muster.redisMode" .) "bundled" }}
{{- $muster := dict "podSelector" (dict "matchLabels" (include "muster.release" . | fromYaml)) }}
{{- $_ := set $rules "redis" (list (dict "from" (list $muster) "ports" (list (dict "port" 6379)))) }}
{{- end }}
{{- range $component, $ingress := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "muster.metadata" (list $ "" $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "muster.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* The API server drops an empty list, and the stored policy would differ from its source. */}}
  {{- range $ingress }}{{ if not .from }}{{ $_ := unset . "from" }}{{ end }}{{ end }}
  ingress:
    {{- toYaml $ingress | nindent 4 }}
{{- end }}
{{- end }}
