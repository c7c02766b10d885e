package api_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/must"
)

func TestAPodsLifeInProcess(t *testing.T) {
	c, ctx := start(t), t.Context()
	try := func(verb plan.Verb, object view.Object) error {
		return errorOf(c.api.Write(ctx, "test", plan.Write{Verb: verb, Object: object}))
	}
	seen := func(name string) (pod *corev1.Pod) {
		must.Do(c.view.WaitFor(ctx, c.store.Revision()))
		c.view.Read(func(r *view.Reader) { pod = view.Get[*corev1.Pod](r, "default", name) })
		return pod
	}
	wantRefusal(t, try(plan.Create, &corev1.Pod{ObjectMeta: named("empty")}), metav1.StatusReasonInvalid, "spec.containers")
	pod := newPod("")
	pod.GenerateName = "web-"
	pod = write(c, plan.Create, pod)
	wantEqual(t, "the defaulted policy", pod.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if !equality.Semantic.DeepEqual(seen(pod.Name), pod) {
		t.Errorf("the view has %v, want %v", seen(pod.Name), pod)
	}

	pod.Spec.NodeName = "n1"
	bound := write(c, plan.Bind, pod)
	wantEqual(t, "the condition", bound.Status.Conditions[0].Type, corev1.PodScheduled)
	wantRefusal(t, try(plan.Bind, pod), metav1.StatusReasonConflict, "already assigned")
	wantRefusal(t, try(plan.UpdateStatus, pod), metav1.StatusReasonConflict, "has been modified")
	bound.Status.Phase, bound.Spec.Containers[0].Image = corev1.PodRunning, "other"
	running := write(c, plan.UpdateStatus, bound)
	wantEqual(t, "phase and image", fmt.Sprint(running.Status.Phase, " ", running.Spec.Containers[0].Image), "Running nginx")

	namesake := running.DeepCopy()
	namesake.UID = "another"
	wantRefusal(t, try(plan.Delete, namesake), metav1.StatusReasonConflict, "UID")
	shared := seen(pod.Name)
	if write(c, plan.Delete, shared).DeletionTimestamp == nil || !equality.Semantic.DeepEqual(shared, running) {
		t.Error("the deletion must mark the stored pod, and not the view's")
	}
	must.Get(c.api.Write(ctx, "test", plan.Write{Verb: plan.Delete, Object: shared, Options: *metav1.NewDeleteOptions(0)}))
	wantEqual(t, "the deleted pod", seen(pod.Name), nil)
	wantRefusal(t, try(plan.UpdateStatus, running), metav1.StatusReasonNotFound, "")
}

func TestApplyOntoAControllersObject(t *testing.T) {
	c, ctx := start(t), t.Context()
	write(c, plan.Create, newPod("web"))
	label := func(key string) error {
		return errorOf(c.CoreV1().Pods("default").Patch(ctx, "web", types.ApplyPatchType,
			[]byte(`{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {`+key+`: x}}}`), metav1.PatchOptions{FieldManager: "git"}))
	}
	wantRefusal(t, label("app"), metav1.StatusReasonConflict, ".metadata.labels.app")
	must.Do(label("tier"))
}

func TestNothingLandsInATerminatingNamespace(t *testing.T) {
	c, ctx := start(t), t.Context()
	namespaces := c.CoreV1().Namespaces()
	must.Get(namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, create))
	write(c, plan.Create, &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "e"}, InvolvedObject: corev1.ObjectReference{Namespace: "a"}})
	race(40, func(i int) error {
		if i == 20 {
			return namespaces.Delete(ctx, "a", remove)
		}
		return errorOf(c.CoreV1().ConfigMaps("a").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c"}}, create))
	})
	namespace := must.Get(namespaces.Get(ctx, "a", get))
	wantEqual(t, "the phase", namespace.Status.Phase, corev1.NamespaceTerminating)
	then := metav1.ListOptions{ResourceVersion: namespace.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	wantEqual(t, "its objects", len(must.Get(c.CoreV1().ConfigMaps("a").List(ctx, list)).Items), len(must.Get(c.CoreV1().ConfigMaps("a").List(ctx, then)).Items))
	wantRefusal(t, errorOf(c.CoreV1().Secrets("a").Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}}, create)),
		metav1.StatusReasonForbidden, "being terminated")

	namespace.Spec.Finalizers = nil
	write(c, plan.Update, namespace)
	namespace = must.Get(namespaces.Get(ctx, "a", get))
	namespace.Spec.Finalizers = nil
	must.Get(namespaces.Finalize(ctx, namespace, update))
	wantRefusal(t, errorOf(namespaces.Get(ctx, "a", get)), metav1.StatusReasonNotFound, "")
	wantEqual(t, "its events", len(must.Get(c.CoreV1().Events("a").List(ctx, list)).Items), 0)
	wantRefusal(t, namespaces.Delete(ctx, "kube-system", remove), metav1.StatusReasonForbidden, "may not be deleted")
}

func TestEvictionsNeverOverspendABudget(t *testing.T) {
	c, ctx := start(t), t.Context()
	const pods, allowed = 12, 3
	for i := range pods + 1 {
		pod := newPod(fmt.Sprint("p", i))
		pod.Spec.NodeName = "n1"
		pod = write(c, plan.Create, pod)
		pod.Status.Phase = corev1.PodRunning
		if i < pods {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		write(c, plan.UpdateStatus, pod)
	}
	budget := write(c, plan.Create, &policyv1.PodDisruptionBudget{
		ObjectMeta: named("web"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: webLabels}},
	})
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: allowed, CurrentHealthy: pods, DesiredHealthy: pods - allowed}
	write(c, plan.UpdateStatus, budget)
	evict := func(i int, options metav1.DeleteOptions) error {
		return c.CoreV1().Pods("default").EvictV1(ctx, &policyv1.Eviction{ObjectMeta: named(fmt.Sprint("p", i)), DeleteOptions: &options})
	}
	must.Do(evict(0, metav1.DeleteOptions{DryRun: dryRun}))
	for _, err := range race(pods, func(i int) error { return evict(i, remove) }) {
		if err != nil && !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
			t.Error(err)
		}
	}
	must.Do(evict(pods, remove)) // an unready pod costs nothing
	going := 0
	for _, pod := range must.Get(c.CoreV1().Pods("default").List(ctx, list)).Items {
		if pod.DeletionTimestamp != nil {
			going++
			wantEqual(t, "the last condition", pod.Status.Conditions[len(pod.Status.Conditions)-1].Type, corev1.DisruptionTarget)
		}
	}
	wantEqual(t, "the evicted pods", going, allowed+1)
	wantEqual(t, "the disrupted pods", len(must.Get(c.PolicyV1().PodDisruptionBudgets("default").Get(ctx, "web", get)).Status.DisruptedPods), allowed)
}
