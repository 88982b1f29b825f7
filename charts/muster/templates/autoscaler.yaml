{{- if .Values.autoscaler.enabled }}
{{- $values := .Values.autoscaler }}
{{- $args := list "--http-port=8000" (printf "--lease-name=%s-autoscaler" (include "muster.fullname" .)) }}
{{- $secrets := dict }}
{{- with $values.tlsSecret }}
{{- $_ := set $secrets "tls" (dict "secretName" .) }}
{{- $args = append $args "--tls-dir=/etc/muster/tls" }}
{{- end }}
{{ include "muster.deployment" (dict "root" . "component" "autoscaler" "args" $args "ports" (dict "webhook" 8000) "labels" dict "secrets" $secrets) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list . "" "autoscaler") | nindent 2 }}
  {{- with $values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector:
    {{- include "muster.selector" (list . "autoscaler") | nindent 4 }}
  ports:
    - {name: webhook, port: 8000, targetPort: webhook}
{{- end }}
