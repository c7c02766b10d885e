apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, annotations: {coracle/failover: fence}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: "nginx:1.27", resources: {limits: {cpu: 500m, memory: 64Mi}}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, clusterIP: 10.96.0.80, sessionAffinity: ClientIP, ports: [{port: 80}]}
---
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  restartPolicy: Never
  containers: [{name: main, image: "testapp:1", args: [-memory=200], resources: {limits: {memory: 48Mi}}}]
