# The workloads of fence_test.go. Their pods write on until they are killed.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: fenced, annotations: {coracle/failover: fence}}
  spec:
    replicas: 3
    podManagementPolicy: Parallel
    selector: {matchLabels: {app: fenced}}
    template:
      metadata: {labels: {app: fenced}}
      spec: &writer
        terminationGracePeriodSeconds: 2
        containers:
        - name: main
          image: testapp:1
          args: [-ignore-term, -witness, "10.77.0.1:7000"]
          env:
          - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: loose}
  spec:
    selector: {matchLabels: {app: loose}}
    template: {metadata: {labels: {app: loose}}, spec: *writer}
