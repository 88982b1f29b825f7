{{- if and .Values.crd.install .Values.autoscaler.enabled }}
{{- /* A template and not in crds/, so that an upgrade updates it. The file is `muster-autoscaler crd`. */}}
{{ .Files.Get "files/crd.yaml" }}
{{- end }}
