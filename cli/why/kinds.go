package why

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
)

// A kind is where the API serves one type of object.
type kind struct {
	schema.GroupVersionResource
	name, short string
	global      bool
	// shallow kinds matter only for their names and finalizers.
	shallow bool
}

func at(group, version, resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: version, Resource: resource}
}

// builtIn are the kinds that take no discovery, in the order of the answer.
var builtIn = []kind{
	{at("", "v1", "nodes"), "Node", "no", true, false},
	{at("apps", "v1", "deployments"), "Deployment", "deploy", false, false},
	{at("apps", "v1", "statefulsets"), "StatefulSet", "sts", false, false},
	{at("apps", "v1", "daemonsets"), "DaemonSet", "ds", false, false},
	{at("apps", "v1", "replicasets"), "ReplicaSet", "rs", false, false},
	{at("", "v1", "replicationcontrollers"), "ReplicationController", "rc", false, false},
	{at("batch", "v1", "cronjobs"), "CronJob", "cj", false, false},
	{at("batch", "v1", "jobs"), "Job", "", false, false},
	{at("", "v1", "pods"), "Pod", "po", false, false},
	{at("", "v1", "persistentvolumeclaims"), "PersistentVolumeClaim", "pvc", false, false},
	{at("", "v1", "services"), "Service", "svc", false, false},
	{at("networking.k8s.io", "v1", "ingresses"), "Ingress", "ing", false, false},
	{at("autoscaling", "v2", "horizontalpodautoscalers"), "HorizontalPodAutoscaler", "hpa", false, false},
	{at("policy", "v1", "poddisruptionbudgets"), "PodDisruptionBudget", "pdb", false, false},
	{at("", "v1", "configmaps"), "ConfigMap", "cm", false, true},
	{at("", "v1", "secrets"), "Secret", "", false, true},
	{at("", "v1", "serviceaccounts"), "ServiceAccount", "sa", false, true},
	{at("", "v1", "persistentvolumes"), "PersistentVolume", "pv", true, true},
	{at("", "v1", "namespaces"), "Namespace", "ns", true, true},
}

// kindCalled takes kubectl's spellings, such as deploy, Deployment and deployments.v1.apps.
func (c *Cluster) kindCalled(spelling string) (kind, error) {
	word, group, _ := strings.Cut(strings.ToLower(spelling), ".")
	for _, k := range builtIn {
		if slices.Contains([]string{strings.ToLower(k.name), k.Resource, k.short}, word) && slices.Contains([]string{"", k.Group, k.Version + "." + k.Group}, group) {
			return k, nil
		}
	}
	served := memory.NewMemCacheClient(c.client.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(served), served, nil)
	versioned, plain := schema.ParseResourceArg(strings.ToLower(spelling))
	found, err := mapper.KindFor(plain.WithVersion(""))
	if err != nil && versioned != nil {
		found, err = mapper.KindFor(*versioned)
	}
	if meta.IsNoMatchError(err) {
		return kind{}, fmt.Errorf("the cluster has no kind %q; `kubectl api-resources` lists its kinds", spelling)
	} else if err != nil {
		return kind{}, err
	}
	mapping, err := mapper.RESTMapping(found.GroupKind(), found.Version)
	if err != nil {
		return kind{}, err
	}
	return kind{mapping.Resource, found.Kind, "", mapping.Scope.Name() == meta.RESTScopeNameRoot, true}, nil
}
