{{- /* Templates and not in crds/, so that an upgrade updates them. Each file is what its program's `crd` prints. */}}
{{- $files := list }}
{{- if .Values.autoscaler.enabled }}{{ $files = append $files "files/crd.yaml" }}{{ end }}
{{- if and .Values.allocator.enabled (dig "rules" "enabled" true .Values.AsMap) }}{{ $files = append $files "files/fleetrule-crd.yaml" }}{{ end }}
{{- if .Values.crd.install }}
{{- range $files }}
---
{{- $text := $.Files.Get . }}
{{- with $.Values.commonLabels }}{{ $text = merge (fromYaml $text) (dict "metadata" (dict "labels" .)) | toYaml }}{{ end }}
{{ $text }}
{{- end }}
{{- end }}
