{{/* Templates named for a component take (list $ "allocator"), and likewise the other two. */}}

{{- define "muster.fullname" -}}
{{ .Values.fullnameOverride | default .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "muster.name" -}}
{{- $ := first . }}{{ $component := last . -}}
{{ (get $.Values $component).name | default (printf "%s-%s" (include "muster.fullname" $) $component) }}
{{- end }}

{{- define "muster.release" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* For an object of no one component. Selectors leave commonLabels out, since they cannot change. */}}
{{- define "muster.labels" -}}
{{ merge (include "muster.release" . | fromYaml) (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "muster.componentLabels" -}}
{{ merge (include "muster.selector" . | fromYaml) (include "muster.labels" (first .) | fromYaml) | toYaml }}
{{- end }}

{{- define "muster.selector" -}}
{{ include "muster.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ suffix component). */}}
{{- define "muster.metadata" -}}
{{- $ := first . }}{{ $of := list $ (last .) -}}
name: {{ include "muster.name" $of }}{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- merge (dict "app.kubernetes.io/version" $.Chart.AppVersion) (include "muster.componentLabels" $of | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{/* A value that may have been typed as a number, which a values file makes a float. */}}
{{- define "muster.text" -}}
{{ if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* The services that are on, for `range`. */}}
{{- define "muster.services" -}}
{{ if .Values.allocator.enabled }}allocator {{ end }}{{ if .Values.autoscaler.enabled }}autoscaler{{ end }}
{{- end }}

{{/* redis.mode, with `auto` resolved. */}}
{{- define "muster.redisMode" -}}
{{- if ne .Values.redis.mode "auto" }}{{ .Values.redis.mode }}
{{- else if or .Values.redis.passwordSecret (eq .Values.tls.source "generated") }}bundled
{{- else }}none
{{- end }}
{{- end }}

{{- define "muster.redisSecret" -}}
{{- if .Values.redis.passwordSecret }}{{ .Values.redis.passwordSecret }}
{{- else if eq (include "muster.redisMode" .) "bundled" }}{{ include "muster.name" (list . "redis") }}
{{- end }}
{{- end }}

{{/* Not empty when tls.issuerRef has names to sign. */}}
{{- define "muster.hasOwnIssuer" -}}
{{- with .Values.tls }}{{ if and (eq .source "certManager") .issuerRef (or .dnsNames .ipAddresses) }}true{{ end }}{{ end }}
{{- end }}

{{/* The values of allocator.apiService. `--reuse-values` from a release without them gives none. */}}
{{- define "muster.apiService" -}}
{{- $defaults := dict "enabled" false "register" true "port" 8444 "servicePort" 443 "tlsSecret" "" "caBundle" "" }}
{{- range $key, $value := .Values.allocator.apiService }}{{ $_ := set $defaults $key $value }}{{ end }}
{{- toYaml $defaults }}
{{- end }}

{{/* Where allocator replicas reach each other: 8445, unless another of their ports has that number. */}}
{{- define "muster.replicaPort" -}}
{{- $api := include "muster.apiService" . | fromYaml -}}
{{- without (list 8445 8446 8447 8448) (int .Values.allocator.httpPort) (int .Values.allocator.grpcPort) (int $api.port) | first -}}
{{- end }}
