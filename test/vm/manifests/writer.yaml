# Prints each number once it is on disk. Started again, it leaves the records as it finds them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: records}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: writer}
spec:
  selector: {matchLabels: {app: writer}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {app: writer}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node1}
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: busybox:1.36
          command:
            - sh
            - -c
            - |
              [ ! -e /data/records ] || exec sleep 1d
              while n=$((n + 1)); do echo $n >>/data/records && sync /data/records /data && echo $n; done
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: records}}]
