package chaos

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/kubectl/pkg/util/podutils"

	"coracle/internal/nodeready"
)

const (
	killPod    = "kill-pod"
	apiTimeout = 3 * time.Second
	// stallTime is how long the API may take to list the nodes before it counts as
	// down: during an election, a standby holds requests and does not refuse them.
	stallTime = 500 * time.Millisecond
)

// Cluster is the part of a cluster that is watched: its nodes, and the workloads of one or all namespaces.
type Cluster struct {
	client    kubernetes.Interface
	namespace string
}

// Connect takes an empty namespace for all.
func Connect(config *rest.Config, namespace string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	// HTTP/2 would go on using its one connection to a dead server.
	config.NextProtos = []string{"http/1.1"}
	client, err := kubernetes.NewForConfig(config)
	return &Cluster{client, namespace}, err
}

// workload is something that keeps a number of pods running.
type workload struct {
	wanted  int
	perNode bool // a DaemonSet: it wants no pod on a node that is down
	pods    []*corev1.Pod
}

// snapshot is the cluster at one moment.
type snapshot struct {
	nodes     map[string]bool // whether each is Ready
	workloads map[string]workload
	stalled   bool // the API kept the request waiting
}

// observe lists afresh. A watch would go stale unnoticed under the very faults that are being measured.
func (c *Cluster) observe(ctx context.Context) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var (
		nodes        *corev1.NodeList
		pods         *corev1.PodList
		deployments  *appsv1.DeploymentList
		statefulSets *appsv1.StatefulSetList
		daemonSets   *appsv1.DaemonSetList
		waited       time.Duration
		lists        errgroup.Group
		all          metav1.ListOptions
	)
	core, apps := c.client.CoreV1(), c.client.AppsV1()
	asked := time.Now()
	lists.Go(func() (err error) { nodes, err = core.Nodes().List(ctx, all); waited = time.Since(asked); return err })
	lists.Go(func() (err error) { pods, err = core.Pods(c.namespace).List(ctx, all); return err })
	lists.Go(func() (err error) { deployments, err = apps.Deployments(c.namespace).List(ctx, all); return err })
	lists.Go(func() (err error) { statefulSets, err = apps.StatefulSets(c.namespace).List(ctx, all); return err })
	lists.Go(func() (err error) { daemonSets, err = apps.DaemonSets(c.namespace).List(ctx, all); return err })
	if err := lists.Wait(); err != nil {
		return snapshot{}, err
	}
	s := snapshot{nodes: map[string]bool{}, workloads: map[string]workload{}, stalled: waited > stallTime}
	for _, node := range nodes.Items {
		s.nodes[node.Name] = nodeready.Is(&node)
	}
	add := func(kind string, meta metav1.ObjectMeta, selector *metav1.LabelSelector, wanted int32) {
		name := kind + "/" + meta.Name
		if meta.Namespace != metav1.NamespaceDefault {
			name = meta.Namespace + "/" + name
		}
		s.workloads[name] = workload{int(wanted), kind == "daemonset", selectPods(pods.Items, meta.Namespace, selector)}
	}
	for _, d := range deployments.Items {
		add("deployment", d.ObjectMeta, d.Spec.Selector, *d.Spec.Replicas)
	}
	for _, set := range statefulSets.Items {
		add("statefulset", set.ObjectMeta, set.Spec.Selector, *set.Spec.Replicas)
	}
	for _, set := range daemonSets.Items {
		add("daemonset", set.ObjectMeta, set.Spec.Selector, set.Status.DesiredNumberScheduled)
	}
	return s, nil
}

// selectPods leaves out pods with no controller, which nothing would replace, and those that are going.
func selectPods(pods []corev1.Pod, namespace string, selector *metav1.LabelSelector) []*corev1.Pod {
	matcher, err := metav1.LabelSelectorAsSelector(selector)
	var selected []*corev1.Pod
	for i, pod := range pods {
		if err == nil && pod.Namespace == namespace && matcher.Matches(labels.Set(pod.Labels)) &&
			metav1.GetControllerOf(&pod) != nil && pod.DeletionTimestamp == nil {
			selected = append(selected, &pods[i])
		}
	}
	return selected
}

// troubles names what is not whole. The host that is down, if any, is no
// trouble itself, but its pods do not count, whatever the API still says of them, unless
// it is returning: mended, after the API had noticed. What the API says of them is then fresh.
func (s snapshot) troubles(down string, returning bool) []string {
	var troubles []string
	if s.stalled {
		troubles = append(troubles, theAPI)
	}
	for node, ready := range s.nodes {
		if !ready && node != down {
			troubles = append(troubles, "node/"+node)
		}
	}
	for name, w := range s.workloads {
		counted := 0
		for _, pod := range w.pods {
			if onDownNode := down != "" && pod.Spec.NodeName == down; onDownNode && w.perNode || (!onDownNode || returning) && podutils.IsPodReady(pod) {
				counted++
			}
		}
		if counted < w.wanted {
			troubles = append(troubles, name)
		}
	}
	slices.Sort(troubles)
	return troubles
}

// Survey returns the nodes, and the fault that kills a pod of one of the workloads.
func (c *Cluster) Survey(ctx context.Context) (nodes []string, pods Kind, err error) {
	s, err := c.observe(ctx)
	if err == nil && c.namespace != "" && len(s.workloads) == 0 {
		// Listing a namespace that does not exist is no error.
		_, err = c.client.CoreV1().Namespaces().Get(ctx, c.namespace, metav1.GetOptions{})
	}
	if err != nil {
		return nil, Kind{}, fmt.Errorf("ask the cluster what it runs: %w", err)
	}
	maps.DeleteFunc(s.workloads, func(_ string, w workload) bool { return w.wanted == 0 })
	return slices.Sorted(maps.Keys(s.nodes)), Kind{Name: killPod, Targets: slices.Sorted(maps.Keys(s.workloads)), Break: c.killOldestPod}, nil
}

// killOldestPod gives a second's grace. With none, the API would free a StatefulSet pod's name while it still ran.
func (c *Cluster) killOldestPod(ctx context.Context, name string) error {
	s, err := c.observe(ctx)
	if err != nil {
		return err
	}
	if len(s.workloads[name].pods) == 0 {
		return fmt.Errorf("%s has no pod any more", name)
	}
	pod := slices.MinFunc(s.workloads[name].pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	return c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(1))
}
