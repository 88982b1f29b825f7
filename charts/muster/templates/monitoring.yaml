{{- $name := include "muster.fullname" . }}
{{- $release := include "muster.release" . | fromYaml }}
{{- $labels := include "muster.labels" . | fromYaml }}
{{- $services := include "muster.services" . | splitList " " | compact }}

{{- if .Values.serviceMonitor.enabled }}
{{- range $services }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list $ "-admin" .) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "muster.selector" (list $ .) | nindent 4 }}
  ports:
    - {name: admin, port: 8080, targetPort: admin}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge dict $release .Values.serviceMonitor.labels $labels | toJson }}
spec:
  selector:
    matchLabels: {{ toJson $release }}
  endpoints:
    - port: admin
      {{- if .Values.allocator.joinAgonesService }}
      # Agones' own ServiceMonitor scrapes joined pods too, and finds their /metrics empty.
      path: /muster/metrics
      {{- end }}
      interval: {{ .Values.serviceMonitor.interval }}
      # The `namespace` of a series is its Fleet's, not the pod's.
      honorLabels: true
      # What Agones' dashboards select pods by.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: kubernetes_pod_name}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_app], targetLabel: app}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge dict $release .Values.prometheusRule.labels $labels | toJson }}
spec:
  groups:
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- if has (trimPrefix "muster-" .name) (append $services "fleets") }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}

{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge dict $release .Values.dashboards.labels $labels | toJson }}
data:
  {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
