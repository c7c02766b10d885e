# An update goes to one pod of four and pauses; resumed, it holds at two for 30 s.
#   kubectl set image deploy/canary nginx=nginx:1.28
#   kubectl rollout resume deploy/canary
apiVersion: apps/v1
kind: Deployment
metadata:
  name: canary
  annotations:
    coracle/canary: "25%,pause,50%,30s"
spec:
  replicas: 4
  selector:
    matchLabels: {app: canary}
  template:
    metadata:
      labels: {app: canary}
    spec:
      containers:
        - name: nginx
          image: nginx:1.27
