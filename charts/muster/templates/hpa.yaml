{{- $values := .Values.allocator.autoscaling | default dict }}
{{- if and .Values.allocator.enabled $values.enabled }}
{{- $least := dig "minReplicas" 2 $values | int }}{{ $most := dig "maxReplicas" 6 $values | int }}
{{- $resources := .Values.allocator.resources | default dict }}
{{- if gt $least $most }}
{{- fail "allocator.autoscaling.minReplicas must not be above maxReplicas" }}
{{- else if not (dig "requests" "cpu" (dig "limits" "cpu" "" $resources) $resources) }}
{{- fail "allocator.autoscaling needs allocator.resources.requests.cpu, which its target is a share of" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "muster.metadata" (list . "" "allocator") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "muster.name" (list . "allocator") }}}
  minReplicas: {{ $least }}
  maxReplicas: {{ $most }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ dig "targetCPUUtilizationPercentage" 80 $values }}}
{{- end }}
