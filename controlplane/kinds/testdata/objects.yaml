# The least that makes a valid object of each kind. Every one is named "x".
Namespace: {}
Node: {spec: {podCIDR: 10.244.99.0/24}}
Pod: {spec: &pod {containers: [{name: c, image: "app:1"}]}}
PodTemplate: {template: &template {metadata: {labels: {app: x}}, spec: *pod}}
ReplicationController: {spec: {template: *template}}
ReplicaSet: &workload {spec: {selector: {matchLabels: {app: x}}, template: *template}}
Deployment: *workload
StatefulSet: *workload
DaemonSet: *workload
ControllerRevision: {revision: 1, data: {a: 1, b: 2}}
Job: &job {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}}}}
CronJob: {spec: {schedule: "0 0 1 1 *", jobTemplate: *job}}
Event: {involvedObject: {kind: Pod, name: x, namespace: kinds}, type: Normal, reason: Started, message: Started c}
ServiceAccount: {}
ConfigMap: {immutable: true, data: {a: b}}
Secret: {stringData: {a: b}}
Service: {spec: {type: LoadBalancer, clusterIP: 10.96.99.9, selector: {app: x}, ports: [{name: http, port: 80, nodePort: 30999}]}}
Endpoints: {subsets: [{addresses: [{ip: 10.0.0.1}, {ip: 10.0.0.2}], ports: [{name: a, port: 1}, {name: b, port: 2}]}]}
EndpointSlice: {addressType: IPv4, endpoints: [{addresses: [10.0.0.1]}], ports: [{port: 80}]}
PersistentVolume: {spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: x, hostPath: {path: /data}}}
PersistentVolumeClaim: {spec: {accessModes: [ReadWriteOnce], storageClassName: other, resources: {requests: {storage: 1Gi}}}}
StorageClass: {provisioner: coracle/local}
HorizontalPodAutoscaler: {spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}}}
PodDisruptionBudget: {spec: {minAvailable: 1}}
PriorityClass: {value: 5}
CustomResourceDefinition:
  metadata: {name: widgets.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {plural: widgets, kind: Widget}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
APIService: {metadata: {name: v1.example.org}, spec: {group: example.org, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: a, name: b}}}
Lease: {spec: {holderIdentity: me}}
Role: &role {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
ClusterRole: *role
RoleBinding: &binding {roleRef: {kind: ClusterRole, name: x}, subjects: [{kind: User, name: ann}, {kind: ServiceAccount, namespace: kinds, name: x}]}
ClusterRoleBinding: *binding
NetworkPolicy: {spec: {podSelector: {}}}
Ingress: {spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}
IngressClass: {spec: {controller: example.com/ingress}}
LimitRange: {spec: {limits: [{type: Container, max: {cpu: 2}, min: {cpu: 100m}}]}}
ResourceQuota: {spec: {hard: {pods: 2}}}
ValidatingWebhookConfiguration: &hooks
  webhooks:
  - name: a.example.com
    clientConfig: {service: {namespace: a, name: b}}
    sideEffects: None
    admissionReviewVersions: [v1]
    rules: [&rule {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
MutatingWebhookConfiguration: *hooks
ValidatingAdmissionPolicy: {spec: {matchConstraints: {resourceRules: [*rule]}, validations: [{expression: "true"}]}}
ValidatingAdmissionPolicyBinding: {spec: {policyName: x, validationActions: [Deny]}}
RuntimeClass: {handler: runc}
CSIDriver: {spec: {}}
FlowSchema: {spec: {priorityLevelConfiguration: {name: x}}}
PriorityLevelConfiguration: {spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}}
CertificateSigningRequest: {spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIWE1INENBUUF3SERFTU1Bb0dBMVVFQXd3RFlXNXVNUXd3Q2dZRFZRUUtEQU5zWVdJd1dUQVRCZ2NxaGtqTwpQUUlCQmdncWhrak9QUU1CQndOQ0FBVGFKYXZxVnlTaUlHUWRNL2dhQXVsTEVqejRsRmNhWXlUbzE2bDhKdGpJCjdCbU1VYXU5cy9lVTlsZzhMekF0QUQ4ZEYzODRLWWJvbmkwR0RoelBpVDgzb0FBd0NnWUlLb1pJemowRUF3SUQKU1FBd1JnSWhBSmdaSkxscEF3MWh2K3VSdkZNamQ3Q1ZXa2MxL1VFbmViRHEzc3AwalBXU0FpRUF3QTBLSXBoaQpVVWNKcHUydFhwdFFNWXhiMS9uZ2JvZEhLb2ozTWd6RktvOD0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==}}
