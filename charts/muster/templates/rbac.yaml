{{- define "muster.rules.allocator" -}}
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [get, list, watch, patch]}
- {apiGroups: [agones.dev], resources: [fleets], verbs: [list, watch]}
- {apiGroups: [multicluster.agones.dev], resources: [gameserverallocationpolicies], verbs: [list, watch]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers], verbs: [list, watch]}
- {apiGroups: [autoscaling.muster.dev], resources: [fleetscalers], verbs: [list, watch]}
{{- if dig "rules" "enabled" true .Values.AsMap }}
{{ include "muster.rules.fleetRules" . }}
- {apiGroups: [allocation.muster.dev], resources: [fleetrules/status], verbs: [patch]}
{{- end }}
{{- with .Values.allocator.peerSecrets }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
{{- end }}
{{- end }}

{{- define "muster.rules.autoscaler" -}}
- {apiGroups: [agones.dev], resources: [gameservers, fleets], verbs: [list, watch]}
- {apiGroups: [agones.dev], resources: [fleets/scale], verbs: [patch]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers], verbs: [list, watch]}
- {apiGroups: [autoscaling.muster.dev], resources: [fleetscalers], verbs: [list, watch]}
- {apiGroups: [autoscaling.muster.dev], resources: [fleetscalers/status], verbs: [patch]}
{{- if dig "rules" "enabled" true .Values.AsMap }}
{{ include "muster.rules.fleetRules" . }}
{{- end }}
{{- end }}

{{- define "muster.rules.fleetRules" -}}
- {apiGroups: [allocation.muster.dev], resources: [fleetrules], verbs: [list, watch]}
- {apiGroups: [agones.dev], resources: [gameserversets], verbs: [list, watch]}
{{- end }}

{{- /* A role and its binding, from a dict of root, name, account, rules, and namespace or none. */}}
{{- define "muster.role" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "muster.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{- range $component := include "muster.services" . | splitList " " | compact }}
{{- $account := printf "%s-%s" (include "muster.fullname" $) $component }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "muster.componentLabels" (list $ $component) | nindent 4 }}
{{- $rules := printf "%s\n- {apiGroups: [\"\"], resources: [events], verbs: [create, list]}\n- {apiGroups: [\"\"], resources: [pods], verbs: [get]}" (include (print "muster.rules." $component) $) }}
{{- range $.Values.namespaces | default (list "") | uniq }}
{{- include "muster.role" (dict "root" $ "name" (printf "%s-%s" $account $.Release.Namespace) "account" $account "rules" $rules "namespace" .) }}
{{- end }}
{{- if or (empty $.Values.namespaces) (dig "rules" "watchNodes" true $.Values.AsMap) }}
{{- $rules := "- {apiGroups: [\"\"], resources: [nodes], verbs: [list, watch]}" }}
{{- include "muster.role" (dict "root" $ "name" (printf "%s-%s-nodes" $account $.Release.Namespace) "account" $account "rules" $rules) }}
{{- end }}
{{- $leases := "- {apiGroups: [coordination.k8s.io], resources: [leases]" }}
{{- $rules := printf "%s, verbs: [create]}\n%s, resourceNames: [%s], verbs: [get, update]}" $leases $leases $account }}
{{- include "muster.role" (dict "root" $ "name" (print $account "-lease") "account" $account "rules" $rules "namespace" $.Release.Namespace) }}
{{- end }}
