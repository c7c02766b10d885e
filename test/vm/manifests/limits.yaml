apiVersion: v1
kind: Pod
metadata: {name: limited}
spec:
  nodeName: node1
  containers: [{name: main, image: "testapp:1", args: [-cpu=500], resources: {limits: {cpu: 100m, memory: 64Mi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  nodeName: node2
  restartPolicy: Never
  containers: [{name: main, image: "testapp:1", args: [-memory=100], resources: {limits: {memory: 48Mi}}}]
