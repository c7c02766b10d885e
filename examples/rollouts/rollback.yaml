# An update that keeps crashing is undone.
#   kubectl set image deploy/rollback nginx=busybox:1.35
#   kubectl events --for deploy/rollback
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollback
  annotations:
    coracle/rollback: "auto"
spec:
  replicas: 2
  selector:
    matchLabels: {app: rollback}
  template:
    metadata:
      labels: {app: rollback}
    spec:
      containers:
        - name: nginx
          image: nginx:1.27
