# Two Services behind one host name, on port 80 of every node. Try:
#   curl -H 'Host: shop.example' http://NODE/
#   curl -H 'Host: shop.example' http://NODE/next/
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {port: 80}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: nginx
          image: nginx:1.27
---
apiVersion: v1
kind: Service
metadata:
  name: shop-next
spec:
  selector: {app: shop-next}
  ports:
    - {port: 80}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-next
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop-next}
  template:
    metadata:
      labels: {app: shop-next}
    spec:
      containers:
        - name: nginx
          image: nginx:1.28
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
spec:
  rules:
    - host: shop.example
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: shop, port: {number: 80}}}
---
# The next release is told of paths without the /next in front.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop-next
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /$2
spec:
  rules:
    - host: shop.example
      http:
        paths:
          - path: /next(/|$)(.*)
            pathType: ImplementationSpecific
            backend: {service: {name: shop-next, port: {number: 80}}}
