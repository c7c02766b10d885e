package why

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"coracle/cli/why/diagnosis"
)

// atOnce bounds the requests that are under way.
const atOnce = 24

// survey lists what bears on the target, or with nil on anything, in a namespace or with "" in all.
func (c *Cluster) survey(ctx context.Context, namespace string, target *unstructured.Unstructured) (*diagnosis.Cluster, error) {
	whole := target == nil || target.GetKind() == "Namespace"
	kinds := slices.DeleteFunc(slices.Clone(builtIn), func(k kind) bool {
		if !whole {
			return k.shallow && (k.name != "Secret" || target.GetKind() != "Ingress")
		}
		return k.shallow && k.global && namespace != ""
	})
	var custom diagnosis.Cluster
	var group errgroup.Group
	if whole {
		group.Go(func() error {
			_ = c.listAll(ctx, &custom, c.customKinds(ctx, namespace), namespace, nil) // a broken extension must not hide the rest
			return nil
		})
	}
	cluster := &diagnosis.Cluster{Flags: c.Flags}
	group.Go(func() error { return c.listAll(ctx, cluster, kinds, namespace, target) })
	err := group.Wait()
	cluster.Objects = append(cluster.Objects, custom.Objects...)
	return cluster, err
}

// listAll keeps what it could list, even when it fails. Only pods are indispensable.
func (c *Cluster) listAll(ctx context.Context, into *diagnosis.Cluster, kinds []kind, namespace string, target *unstructured.Unstructured) error {
	lists, errs := make([][]diagnosis.Object, len(kinds)), make([]error, len(kinds))
	inParallel(len(kinds), func(i int) { lists[i], errs[i] = c.list(ctx, kinds[i], namespace, narrowing(kinds[i], target)) })
	into.Objects = slices.Concat(lists...)
	for i, err := range errs {
		if k := kinds[i]; apierrors.IsForbidden(err) && k.name != "Pod" {
			into.Hidden = append(into.Hidden, k.name)
		} else if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("list %s: %w", k.Resource, err)
		}
	}
	return nil
}

func inParallel(count int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait() // none fails
}

// narrowing leaves out the pods that cannot concern the target.
func narrowing(k kind, target *unstructured.Unstructured) (options metav1.ListOptions) {
	if target == nil || k.name != "Pod" {
		return options
	}
	switch target.GroupVersionKind().GroupKind().String() {
	case "Node":
		options.FieldSelector = "spec.nodeName=" + target.GetName()
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch":
		selector, _, _ := unstructured.NestedStringMap(target.Object, "spec", "selector", "matchLabels") // the API has checked it
		options.LabelSelector = labels.Set(selector).String()
	}
	return options
}

func (c *Cluster) list(ctx context.Context, k kind, namespace string, options metav1.ListOptions) (objects []diagnosis.Object, err error) {
	if k.global {
		namespace = ""
	}
	var list runtime.Object
	if k.shallow {
		list, err = c.metadata.Resource(k.GroupVersionResource).Namespace(namespace).List(ctx, options)
	} else {
		root := path.Join("/apis", k.Group, k.Version)
		if k.Group == "" {
			root = "/api/v1"
		}
		list, err = c.client.CoreV1().RESTClient().Get().AbsPath(root).NamespaceIfScoped(namespace, namespace != "").Resource(k.Resource).
			VersionedParams(&options, scheme.ParameterCodec).UseProtobufAsDefault().Do(ctx).Get()
	}
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		item.GetObjectKind().SetGroupVersionKind(k.GroupVersion().WithKind(k.name))
		objects = append(objects, item.(diagnosis.Object))
		return nil
	})
	return objects, err
}

// customKinds are looked into for held deletions. A cluster with no definitions is spared the discovery.
func (c *Cluster) customKinds(ctx context.Context, namespace string) (kinds []kind) {
	definitions, err := c.metadata.Resource(at("apiextensions.k8s.io", "v1", "customresourcedefinitions")).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) || err == nil && len(definitions.Items) == 0 {
		return nil
	}
	served, _ := c.client.Discovery().ServerPreferredResources() // it returns the groups that did answer
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served) {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, r := range list.APIResources {
			if !scheme.Scheme.IsGroupRegistered(version.Group) && (r.Namespaced || namespace == "") {
				kinds = append(kinds, kind{version.WithResource(r.Name), r.Kind, "", !r.Namespaced, true})
			}
		}
	}
	slices.SortFunc(kinds, func(a, b kind) int { return cmp.Compare(a.String(), b.String()) })
	return kinds
}
