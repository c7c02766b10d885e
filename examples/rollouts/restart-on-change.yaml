# A change to the ConfigMap replaces the pods, which would otherwise keep the old text.
#   kubectl patch configmap greeting -p '{"data": {"index.html": "goodbye"}}'
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  annotations:
    coracle/restart-on-change: "true"
spec:
  replicas: 2
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
        - name: nginx
          image: nginx:1.27
          volumeMounts:
            - {name: greeting, mountPath: /usr/share/nginx/html/index.html, subPath: index.html}
      volumes:
        - name: greeting
          configMap: {name: greeting}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeting
data:
  index.html: hello
