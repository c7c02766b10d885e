# A StatefulSet whose pods move when their node dies. Try it with:
#   kubectl get pods -o wide --watch
#   sudo coracle lab kill node2
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  clusterIP: None
  selector: {app: store}
  ports:
    - {name: http, port: 80}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  annotations:
    # A moved pod starts with an empty volume, so a real application must copy its data from its peers.
    coracle/failover: "fence,new-volume"
spec:
  serviceName: store
  replicas: 3
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: nginx
          image: nginx:1.27
          ports:
            - {name: http, containerPort: 80}
          volumeMounts:
            - {name: data, mountPath: /usr/share/nginx/html}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Mi}
