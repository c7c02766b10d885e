# Two pods that keep their names, web-0.nginx and web-1.nginx, and each its own volume.
apiVersion: v1
kind: Service
metadata:
  name: nginx
spec:
  clusterIP: None
  selector: {app: web}
  ports:
    - {name: http, port: 80}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: web
spec:
  serviceName: nginx
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      initContainers:
        # Writes the page once, so its date shows that the volume outlives the pod.
        - name: first-page
          image: nginx:1.27
          command:
            - sh
            - -c
            - test -e /www/index.html || echo "$HOSTNAME, with a volume made on $(date)" >/www/index.html
          volumeMounts:
            - {name: www, mountPath: /www}
      containers:
        - name: nginx
          image: nginx:1.27
          ports:
            - {name: http, containerPort: 80}
          volumeMounts:
            - {name: www, mountPath: /usr/share/nginx/html}
  volumeClaimTemplates:
    - metadata:
        name: www
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Mi}
