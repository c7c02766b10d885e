package simulation

import (
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/annotations"
	"coracle/controlplane/plan/plantest"
	"coracle/internal/localvolume"
)

// Two nodes hold any workloads at their largest, but only once the hogs are preempted.
var (
	nodeRoom    = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourcePods: resource.MustParse("110")}
	replicaSize = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")}
	hogSize     = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3500m")}
)

type kind string

const (
	rolling  kind = "rolling"
	recreate kind = "recreate"
	stateful kind = "stateful"
	daemon   kind = "daemon"
	job      kind = "job"
)

// workload is what a user wants. Its name is its pods' app label, and its Service's name.
type workload struct {
	name        string
	kind        kind
	replicas    int32
	minReady    int32
	image       string
	annotations map[string]string
	// surge and unavailable are for rolling; parallel and volumes for stateful.
	surge, unavailable int32
	parallel, volumes  bool

	// ceiling and floor are the loosest bounds on its pods since it first ran: a plan may be for any earlier spec.
	ceiling, floor int32
	// rolledBack says that its template is one that a controller restored.
	rolledBack bool
}

func (w *world) furnish() {
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: plantest.Namespace}})
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}})
	w.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "hog"}, Value: -1})
	w.Create(&storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: localvolume.Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	for number := 1; number <= 3; number++ {
		name, podRange := nodeName(number), fmt.Sprintf("10.244.%d.0/24", number)
		w.Create(&corev1.Node{Spec: corev1.NodeSpec{PodCIDR: podRange, PodCIDRs: []string{podRange}}, ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{corev1.LabelHostname: name}, Annotations: map[string]string{localvolume.RootAnnotation: "/volumes"},
		}})
	}
}

func podSpec(image string, size corev1.ResourceList) corev1.PodSpec {
	spec := plantest.Template(image).Spec
	// A token's volume gets a random name, which no seed governs.
	spec.AutomountServiceAccountToken, spec.TerminationGracePeriodSeconds = new(false), new(int64(5))
	spec.Containers[0].Resources.Requests = size
	return spec
}

func (w *world) addHog() {
	hog := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("hog-", w.Now.Sub(w.began).Nanoseconds())}, Spec: podSpec("hog", hogSize)}
	hog.Spec.PriorityClassName = "hog"
	if plantest.Get[*corev1.Pod](w.Cluster, hog.Name) == nil {
		w.Create(hog)
	}
}

func (w *world) deploy(load *workload) *workload {
	load.name, load.floor = fmt.Sprint(load.kind, len(w.workloads)), math.MaxInt32
	w.workloads = append(w.workloads, load)
	w.log("deploy %+v", *load)
	load.widenBounds()
	meta, labels := metav1.ObjectMeta{Name: load.name, Annotations: load.annotations}, map[string]string{"app": load.name}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec(load.image, replicaSize)}
	switch load.kind {
	case rolling, recreate:
		w.Create(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Replicas: new(load.replicas), Selector: selector, Template: template, Strategy: load.strategy(), MinReadySeconds: load.minReady,
		}})
	case stateful:
		set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: new(load.replicas), Selector: selector, Template: template, MinReadySeconds: load.minReady,
		}}
		if load.parallel {
			set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		}
		if load.volumes {
			set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{plantest.Claim("data")}
			set.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		}
		w.Create(set)
	case daemon:
		w.Create(&appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template, MinReadySeconds: load.minReady}})
	case job:
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		w.Create(&batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
			Template: template, Completions: new(load.replicas), Parallelism: new(int32(2)), BackoffLimit: new(int32(100)),
		}})
		return load
	}
	w.Create(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: load.name}, Spec: corev1.ServiceSpec{Selector: labels, ClusterIP: corev1.ClusterIPNone}})
	return load
}

func (load *workload) strategy() appsv1.DeploymentStrategy {
	if load.kind == recreate {
		return appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	return appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
		MaxSurge: new(intstr.FromInt32(load.surge)), MaxUnavailable: new(intstr.FromInt32(load.unavailable)),
	}}
}

func (load *workload) failover() (fenced, newVolume bool) {
	return annotations.Failover(&metav1.ObjectMeta{Annotations: load.annotations})
}

func (load *workload) widenBounds() {
	load.ceiling, load.floor = max(load.ceiling, load.replicas+load.surge), min(load.floor, load.replicas-load.unavailable)
}

// apply stores the workload's size and image, as `kubectl apply` would.
func (w *world) apply(load *workload) {
	w.log("apply %s: %d of %s", load.name, load.replicas, load.image)
	load.widenBounds()
	switch load.kind {
	case rolling, recreate:
		plantest.Edit(w.Cluster, load.name, func(d *appsv1.Deployment) {
			*d.Spec.Replicas, d.Spec.Template.Spec.Containers[0].Image = load.replicas, load.image
		})
	case stateful:
		plantest.Edit(w.Cluster, load.name, func(s *appsv1.StatefulSet) {
			*s.Spec.Replicas, s.Spec.Template.Spec.Containers[0].Image = load.replicas, load.image
		})
	case daemon:
		plantest.Edit(w.Cluster, load.name, func(d *appsv1.DaemonSet) { d.Spec.Template.Spec.Containers[0].Image = load.image })
	}
}

func (w *world) workloadOf(object metav1.Object) *workload {
	return w.workloadNamed(object.GetLabels()["app"])
}

func (w *world) workloadNamed(name string) *workload {
	for _, load := range w.workloads {
		if load.name == name {
			return load
		}
	}
	return nil
}

// works reports whether an image serves once it has started.
func works(image string) bool { return image != plantest.Crashes && image != plantest.NeverReady }
