package admission_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/admission"
	"coracle/controlplane/view"
)

var pods = corev1.Resource("pods")

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func cluster(objects ...view.Object) *view.Reader {
	return view.Of(append(objects, &corev1.Namespace{ObjectMeta: named("", "ns")})...)
}

func newPod(spec corev1.PodSpec) *corev1.Pod {
	spec.InitContainers, spec.Containers = []corev1.Container{{Name: "i"}}, []corev1.Container{{Name: "c"}}
	return &corev1.Pod{ObjectMeta: named("ns", "p"), Spec: spec}
}

func admit[T view.Object](t *testing.T, r *view.Reader, object T) T {
	t.Helper()
	if err := admission.Create(r, pods, object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestPodInANewNamespace(t *testing.T) {
	pod := admit(t, cluster(), newPod(corev1.PodSpec{}))
	spec := pod.Spec
	if spec.ServiceAccountName != "default" || len(spec.Volumes) != 1 || *spec.Priority != 0 {
		t.Fatalf("got %+v", spec)
	}
	for _, c := range []corev1.Container{spec.InitContainers[0], spec.Containers[0]} {
		if len(c.VolumeMounts) != 1 || c.VolumeMounts[0].Name != spec.Volumes[0].Name {
			t.Errorf("container %s mounts %+v", c.Name, c.VolumeMounts)
		}
	}
	if len(spec.Tolerations) != 2 || *spec.Tolerations[1].TolerationSeconds != 300 {
		t.Errorf("got tolerations %+v", spec.Tolerations)
	}
	if diff := cmp.Diff(pod, admit(t, cluster(), pod.DeepCopy())); diff != "" {
		t.Errorf("a copy of an admitted pod changed:\n%s", diff)
	}
}

func TestPodTakesAfterItsAccountAndClass(t *testing.T) {
	r := cluster(
		&corev1.ServiceAccount{
			ObjectMeta: named("ns", "robot"), AutomountServiceAccountToken: new(false),
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}},
		},
		&schedulingv1.PriorityClass{ObjectMeta: named("", "usual"), Value: 7, GlobalDefault: true, PreemptionPolicy: new(corev1.PreemptNever)})
	spec := admit(t, r, newPod(corev1.PodSpec{ServiceAccountName: "robot", Tolerations: []corev1.Toleration{{Operator: "Exists"}}})).Spec
	if len(spec.Volumes) != 0 || len(spec.ImagePullSecrets) != 1 || len(spec.Tolerations) != 1 ||
		spec.PriorityClassName != "usual" || *spec.Priority != 7 || *spec.PreemptionPolicy != corev1.PreemptNever {
		t.Errorf("got %+v", spec)
	}
	if spec := admit(t, r, newPod(corev1.PodSpec{ServiceAccountName: "robot", AutomountServiceAccountToken: new(true)})).Spec; len(spec.Volumes) != 1 {
		t.Error("the pod's wish for a token did not override its account's")
	}
}

func TestRefusals(t *testing.T) {
	r := cluster(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "going", DeletionTimestamp: &metav1.Time{}}},
		&schedulingv1.PriorityClass{ObjectMeta: named("", "usual"), GlobalDefault: true})
	for want, object := range map[string]view.Object{
		`namespaces "nowhere" not found`:           &corev1.Secret{ObjectMeta: named("nowhere", "s")},
		"because it is being terminated":           &corev1.Secret{ObjectMeta: named("going", "s")},
		`serviceaccount "robot" not found`:         newPod(corev1.PodSpec{ServiceAccountName: "robot"}),
		"no PriorityClass with name high":          newPod(corev1.PodSpec{PriorityClassName: "high"}),
		"spec.priority is 9":                       newPod(corev1.PodSpec{Priority: new(int32(9))}),
		"PriorityClass usual is already marked as": &schedulingv1.PriorityClass{ObjectMeta: named("", "second"), GlobalDefault: true},
	} {
		if err := admission.Create(r, pods, object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if err := admission.Delete(corev1.Resource("namespaces"), "default"); !apierrors.IsForbidden(err) {
		t.Errorf("deleting the default namespace: got %v", err)
	}
	if err := admission.Delete(pods, "default"); err != nil {
		t.Errorf("deleting a pod named default: %v", err)
	}
}

func TestClaimGetsTheNewestDefaultClass(t *testing.T) {
	class := func(name string, made int64, isDefault string) view.Object {
		return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.NewTime(time.Unix(made, 0)),
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": isDefault},
		}}
	}
	r := cluster(class("a", 1, "true"), class("b", 2, "true"), class("c", 3, "false"))
	claim := admit(t, r, &corev1.PersistentVolumeClaim{ObjectMeta: named("ns", "c")})
	if *claim.Spec.StorageClassName != "b" || !cmp.Equal(claim.Finalizers, []string{admission.ClaimProtection}) {
		t.Errorf("got class %s and finalizers %v", *claim.Spec.StorageClassName, claim.Finalizers)
	}
	claim.Spec.StorageClassName = new("")
	if got := *admit(t, r, claim).Spec.StorageClassName; got != "" {
		t.Errorf("a claim that asks for no class got %s", got)
	}
}

func TestClaimGrowsOnlyIfItsClassAllows(t *testing.T) {
	for _, allowed := range []bool{true, false} {
		r := cluster(&storagev1.StorageClass{ObjectMeta: named("", "a"), AllowVolumeExpansion: &allowed})
		old := &corev1.PersistentVolumeClaim{ObjectMeta: named("ns", "c")}
		old.Spec.StorageClassName, old.Status.Phase = new("a"), corev1.ClaimBound
		claim := old.DeepCopy()
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		if err := admission.Update(r, corev1.Resource("persistentvolumeclaims"), claim, old); (err == nil) != allowed {
			t.Errorf("allowed is %t, but got %v", allowed, err)
		}
	}
}

func TestNewNodeIsTainted(t *testing.T) {
	taints := admit(t, cluster(), &corev1.Node{ObjectMeta: named("", "n")}).Spec.Taints
	if len(taints) != 1 || taints[0].ToString() != "node.kubernetes.io/not-ready:NoSchedule" {
		t.Errorf("got %v", taints)
	}
}
