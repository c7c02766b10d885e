{{/* The program, behind a Service of the release's name. The test puts it on the node. */}}
{{- define "program" }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .name }}}
data: {tls.crt: {{ b64enc .certificate.Cert }}, tls.key: {{ b64enc .certificate.Key }}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .name }}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .name }}}
spec: {selector: {app: {{ .name }}}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .name }}}
spec:
  replicas: {{ .replicas }}
  selector: {matchLabels: {app: {{ .name }}}}
  template:
    metadata: {labels: {app: {{ .name }}}}
    spec:
      serviceAccountName: {{ .name }}
      terminationGracePeriodSeconds: 2
      containers:
      - name: main
        image: busybox:1.36
        command: [/extensions, {{ .flag }}]
        readinessProbe: {tcpSocket: {port: 8443}}
        volumeMounts: [{name: program, mountPath: /extensions}, {name: tls, mountPath: /tls}]
      volumes: [{name: program, hostPath: {path: /var/lib/extensions, type: File}}, {name: tls, secret: {secretName: {{ .name }}}}]
{{- end }}
