# One share, through a claim on node1 and directly on node2.
apiVersion: v1
kind: PersistentVolume
metadata: {name: share}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
  mountOptions: [nfsvers=4.1]
  nfs: {server: 192.168.60.10, path: /srv/share}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: share}
spec: {accessModes: [ReadWriteMany], storageClassName: "", resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: nfs-writer, labels: {app: nfs}}
spec:
  nodeName: node1
  containers: [{name: main, image: "nginx:1.27", volumeMounts: [{name: share, mountPath: /share}]}]
  volumes: [{name: share, persistentVolumeClaim: {claimName: share}}]
---
apiVersion: v1
kind: Pod
metadata: {name: nfs-reader, labels: {app: nfs}}
spec:
  nodeName: node2
  containers: [{name: main, image: "nginx:1.27", volumeMounts: [{name: share, mountPath: /share}]}]
  volumes: [{name: share, nfs: {server: 192.168.60.10, path: /srv/share, readOnly: true}}]
