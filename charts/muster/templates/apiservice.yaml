{{- $api := include "muster.apiService" . | fromYaml }}
{{- if and .Values.allocator.enabled $api.enabled }}
{{- $name := print (include "muster.name" (list . "allocator")) "-api" }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $caBundle := b64enc $api.caBundle }}
{{- $annotations := dict }}

{{- if and $api.register .Values.allocator.dryRun }}
{{- fail "allocator.apiService.register with allocator.dryRun would hand players servers without allocating them" }}
{{- else if has (int $api.port) (list (int .Values.allocator.httpPort) (int .Values.allocator.grpcPort)) }}
{{- fail "allocator.apiService.port must differ from allocator.httpPort and allocator.grpcPort" }}
{{- end }}

{{- if $api.tlsSecret }}
{{- if not (contains "BEGIN CERTIFICATE" $api.caBundle) }}
{{- fail "allocator.apiService.tlsSecret needs its CA, as PEM: add --set-file allocator.apiService.caBundle=FILE" }}
{{- end }}

{{- else if eq .Values.tls.source "generated" }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $ca := genCA (print $name "-ca") 3650 }}{{ $made := genSignedCert $name nil (list $host) 3650 $ca }}
{{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "muster.metadata" (list . "-api" "allocator") | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $data }}

{{- else if eq .Values.tls.source "certManager" }}
{{- $annotations = dict "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "muster.metadata" (list . "-api" "allocator") | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $host | quote }}]
  usages: [digital signature, key encipherment, server auth]
  issuerRef: {name: {{ include "muster.name" (list . "allocator") }}-ca}

{{- else }}
{{- fail (printf "with tls.source=%s, allocator.apiService needs tlsSecret and caBundle, for a certificate that names %s" .Values.tls.source $host) }}
{{- end }}
---
# Apart from the allocator's own Service, which may be public.
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list . "-api" "allocator") | nindent 2 }}
spec:
  selector:
    {{- include "muster.selector" (list . "allocator") | nindent 4 }}
  ports:
    - {name: api, port: {{ $api.servicePort }}, targetPort: api}
---
# For the ConfigMap that says which certificate is the API server's.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-{{ .Release.Namespace }}
  namespace: kube-system
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: {{ include "muster.fullname" . }}-allocator, namespace: {{ .Release.Namespace | quote }}}
{{- if $api.register }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.allocation.agones.dev
  labels:
    {{- include "muster.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: {{ $api.servicePort }}}
  {{- with $caBundle }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}
{{- end }}
