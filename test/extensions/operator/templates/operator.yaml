{{- $certificate := genSelfSignedCertWithKey "sites" nil (list "sites.default.svc") 1 (genPrivateKey "ecdsa") }}
{{ include "program" (dict "name" "sites" "replicas" 2 "flag" "-adapter=false" "certificate" $certificate) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sites}
rules:
- {apiGroups: [web.test], resources: [sites, sites/status], verbs: [get, list, watch, update]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sites}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sites}
subjects: [{kind: ServiceAccount, namespace: default, name: sites}]
---
apiVersion: web.test/v1
kind: Site
metadata: {name: home}
spec: {replicas: 2}
