{{- if and .Values.crd.install .Values.autoscaler.enabled }}
{{- /* A template and not in crds/, so that an upgrade updates it. The file is `muster-autoscaler crd`. */}}
{{ .Files.Get "files/crd.yaml" }}
{{- end }}
{{- if and .Values.crd.install .Values.allocator.enabled (dig "rules" "enabled" true .Values.AsMap) }}
---
{{- /* The file is `muster-allocator crd`. */}}
{{ .Files.Get "files/fleetrule-crd.yaml" }}
{{- end }}
