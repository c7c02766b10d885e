# Every pod runs the build that latest meant when its revision began.
#   kubectl get pods -l app=pinned -o jsonpath='{.items[*].spec.containers[0].image}'
#   kubectl rollout restart deploy/pinned
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pinned
  annotations:
    coracle/pin-images: "true"
spec:
  replicas: 2
  selector:
    matchLabels: {app: pinned}
  template:
    metadata:
      labels: {app: pinned}
    spec:
      containers:
        - name: nginx
          image: nginx:latest
