# Prometheus, at http://NODE:30090. It watches the API server, the nodes and their containers,
# examples/node-exporter.yaml, and every pod or Service with the annotation prometheus.io/scrape.
apiVersion: v1
kind: Namespace
metadata: {name: monitoring}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: prometheus, namespace: monitoring}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus}
rules:
  - {apiGroups: [""], resources: [nodes, pods, services, endpoints], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: monitoring}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: monitoring}
data:
  alerts.yml: |
    groups:
      - name: nodes
        rules:
          # Either one alone also falls silent when it restarts, and the agent when no server runs.
          - alert: NodeDown
            expr: max by (node) (up{job=~"nodes|node-exporter"}) == 0
            for: 5s
            labels: {severity: critical}
            annotations: {summary: "Neither the agent nor node-exporter answers on {{ $labels.node }}"}
  prometheus.yml: |
    global: {scrape_interval: 5s, evaluation_interval: 5s}
    rule_files: [alerts.yml]
    scrape_configs:
      - job_name: apiserver
        scheme: https
        tls_config: &cluster {ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}
        authorization: &account {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
        kubernetes_sd_configs: [{role: endpoints, namespaces: {names: [default]}}]
        relabel_configs:
          - {source_labels: [__meta_kubernetes_service_name], regex: kubernetes, action: keep}

      - job_name: nodes
        scheme: https
        tls_config: *cluster
        authorization: *account
        kubernetes_sd_configs: [{role: node}]
        relabel_configs:
          - &node {source_labels: [__meta_kubernetes_node_name], target_label: node}

      - job_name: containers
        scheme: https
        metrics_path: /metrics/cadvisor
        tls_config: *cluster
        authorization: *account
        kubernetes_sd_configs: [{role: node}]
        relabel_configs: [*node]

      - job_name: node-exporter
        kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=node-exporter}]}]
        relabel_configs:
          - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}

      - job_name: pods
        kubernetes_sd_configs: [{role: pod}]
        relabel_configs:
          - {source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape], regex: "true", action: keep}
          - {source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_path], regex: (.+), target_label: __metrics_path__}
          - {source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port], separator: ":", regex: (.+:.+), target_label: __address__}
          - &namespace {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
          - &pod {source_labels: [__meta_kubernetes_pod_name], target_label: pod}

      - job_name: services
        kubernetes_sd_configs: [{role: endpointslice}]
        relabel_configs:
          - {source_labels: [__meta_kubernetes_service_annotation_prometheus_io_scrape], regex: "true", action: keep}
          - {source_labels: [__meta_kubernetes_service_annotation_prometheus_io_path], regex: (.+), target_label: __metrics_path__}
          - {source_labels: [__address__, __meta_kubernetes_service_annotation_prometheus_io_port], regex: '(.+):\d+;(.+)', replacement: "$1:$2", target_label: __address__}
          - {source_labels: [__meta_kubernetes_service_name], target_label: service}
          - *namespace
          - *pod
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prometheus
  namespace: monitoring
  annotations: {coracle/restart-on-change: "true"}
spec:
  selector:
    matchLabels: {app: prometheus}
  template:
    metadata:
      labels: {app: prometheus}
    spec:
      serviceAccountName: prometheus
      containers:
        - name: prometheus
          image: prom/prometheus:v2.53.3
          args: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.time=1d]
          ports: [{name: web, containerPort: 9090}]
          readinessProbe: {httpGet: {path: /-/ready, port: web}}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus}
            - {name: data, mountPath: /prometheus}
      # The history goes with the pod, so that the pod can leave a dead node.
      volumes:
        - {name: config, configMap: {name: prometheus}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: prometheus
  namespace: monitoring
  annotations: {prometheus.io/scrape: "true"}
spec:
  type: NodePort
  selector: {app: prometheus}
  ports: [{name: web, port: 9090, nodePort: 30090}]
