{{- $certificate := genSelfSignedCertWithKey "adapter" nil (list "adapter.default.svc") 1 (genPrivateKey "ecdsa") }}
{{ include "program" (dict "name" "adapter" "replicas" 1 "flag" "-adapter" "certificate" $certificate) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: adapter, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, namespace: default, name: adapter}]
{{- range list "system:auth-delegator" "view" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "adapter:{{ . }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ . }}"}
subjects: [{kind: ServiceAccount, namespace: default, name: adapter}]
{{- end }}
{{- range $group, $version := dict "metrics.k8s.io" "v1beta1" "custom.metrics.k8s.io" "v1beta2" "notes.test" "v1" }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: {{ $version }}.{{ $group }}}
spec:
  group: {{ $group }}
  version: {{ $version }}
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: default, name: adapter}
  {{- if eq $group "metrics.k8s.io" }}
  insecureSkipTLSVerify: true
  {{- else }}
  caBundle: {{ b64enc $certificate.Cert }}
  {{- end }}
{{- end }}
