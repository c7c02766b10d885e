# No annotation, probe or preStop sleep is needed. Send requests to the Service during:
#   kubectl set image deploy/steady nginx=nginx:1.28
apiVersion: apps/v1
kind: Deployment
metadata:
  name: steady
spec:
  replicas: 3
  selector:
    matchLabels: {app: steady}
  template:
    metadata:
      labels: {app: steady}
    spec:
      containers:
        - name: nginx
          image: nginx:1.27
---
apiVersion: v1
kind: Service
metadata:
  name: steady
spec:
  selector: {app: steady}
  ports:
    - port: 80
