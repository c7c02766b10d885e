package api_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/controlplane/plan"
	"coracle/internal/must"
)

func TestObjectsSurviveARestart(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	c := startIn(t, dir)
	made := must.Get(c.AppsV1().Deployments("default").Create(ctx, newDeployment("web"), create))
	must.Do(c.StorageV1().StorageClasses().Delete(ctx, "standard", remove))
	revision := c.store.Revision()
	c.stop()

	c = startIn(t, dir)
	wantEqual(t, "the revision after a restart", c.store.Revision(), revision)
	if found := must.Get(c.AppsV1().Deployments("default").Get(ctx, "web", get)); !equality.Semantic.DeepEqual(found, made) {
		t.Errorf("got %v, want %v", found, made)
	}
	wantRefusal(t, errorOf(c.StorageV1().StorageClasses().Get(ctx, "standard", get)), metav1.StatusReasonNotFound, "")
}

func TestTheKubernetesServiceComesBack(t *testing.T) {
	c, ctx := start(t), t.Context()
	must.Do(c.CoreV1().Services("default").Delete(ctx, "kubernetes", remove))
	c.eventually("it is back", func() bool {
		service, err := c.CoreV1().Services("default").Get(ctx, "kubernetes", get)
		return err == nil && service.Spec.ClusterIP == "10.96.0.1"
	})
	slice := must.Get(c.DiscoveryV1().EndpointSlices("default").Get(ctx, "kubernetes", get))
	wantEqual(t, "its endpoint", slice.Endpoints[0].Addresses[0], "192.0.2.1")
}

func TestClaimTemplatesComeBackAsTheyWereStored(t *testing.T) {
	c, ctx := start(t), t.Context()
	web := newDeployment("web").Spec
	made := write(c, plan.Create, &appsv1.StatefulSet{ObjectMeta: named("web"), Spec: appsv1.StatefulSetSpec{
		Selector: web.Selector, Template: web.Template,
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		}}},
	}})
	wantEqual(t, "the template's kind", made.Spec.VolumeClaimTemplates[0].Kind, "PersistentVolumeClaim")
	wantEqual(t, "the generation after an idle update", must.Get(c.AppsV1().StatefulSets("default").Update(ctx, made, update)).Generation, 1)
}

func TestEveryPatchType(t *testing.T) {
	c, ctx := start(t), t.Context()
	deployments := c.AppsV1().Deployments("default")
	must.Get(deployments.Create(ctx, newDeployment("web"), create))
	for _, step := range []struct {
		kind       types.PatchType
		patch      string
		containers int
	}{
		{types.StrategicMergePatchType, `{"spec":{"template":{"spec":{"containers":[{"name":"b","image":"b"}]}}}}`, 2},
		{types.JSONPatchType, `[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"c","image":"c"}}]`, 3},
		{types.ApplyPatchType, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: d, image: d, ports: [{containerPort: 1}]}]}}}}`, 4},
		{types.MergePatchType, `{"spec":{"template":{"spec":{"containers":[{"name":"e","image":"e"}]}}}}`, 1},
	} {
		send := func() *appsv1.Deployment {
			return must.Get(deployments.Patch(ctx, "web", step.kind, []byte(step.patch), metav1.PatchOptions{FieldManager: "test"}))
		}
		patched := send()
		wantEqual(t, "containers after "+string(step.kind), len(patched.Spec.Template.Spec.Containers), step.containers)
		if step.kind != types.JSONPatchType {
			wantEqual(t, "the version after repeating "+string(step.kind), send().ResourceVersion, patched.ResourceVersion)
		}
	}
}

func TestApplyTracksOwnersThroughScaleAndStatus(t *testing.T) {
	c, ctx := start(t), t.Context()
	deployments := c.AppsV1().Deployments("default")
	apply := func(force bool) (*appsv1.Deployment, error) {
		return deployments.Patch(ctx, "web", types.ApplyPatchType, []byte(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, status: {replicas: 9}, spec: {replicas: 2,
 selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`),
			metav1.PatchOptions{FieldManager: "git", Force: &force})
	}
	web := must.Get(apply(false))
	web.Status.Replicas = 1
	write(c, plan.UpdateStatus, web)
	wantEqual(t, "status.replicas after applying again", must.Get(apply(false)).Status.Replicas, 1)

	scale := must.Get(deployments.GetScale(ctx, "web", get))
	wantEqual(t, "the scale's selector", scale.Status.Selector, "a=b")
	scale.Spec.Replicas = 5
	must.Get(deployments.UpdateScale(ctx, "web", scale, metav1.UpdateOptions{FieldManager: "autoscaler"}))
	wantRefusal(t, errorOf(deployments.UpdateScale(ctx, "web", scale, update)), metav1.StatusReasonConflict, "has been modified")
	wantRefusal(t, errorOf(apply(false)), metav1.StatusReasonConflict, `conflict with "autoscaler" with subresource "scale"`)
	wantEqual(t, "replicas after forcing", *must.Get(apply(true)).Spec.Replicas, 2)

	scale.ResourceVersion, scale.Spec.Replicas = "", 2_000_000_000
	wantRefusal(t, errorOf(deployments.UpdateScale(ctx, "web", scale, update)), metav1.StatusReasonInvalid, "spec.replicas")
}

func TestRefusedAndDryWritesStoreNothing(t *testing.T) {
	c, ctx := start(t), t.Context()
	pods, before := c.CoreV1().Pods("default"), c.store.Revision()
	dry := must.Get(pods.Create(ctx, newPod("dry"), metav1.CreateOptions{DryRun: dryRun}))
	wantEqual(t, "the admitted account", dry.Spec.ServiceAccountName, "default")
	wantRefusal(t, errorOf(pods.Create(ctx, &corev1.Pod{ObjectMeta: named("empty")}, create)), metav1.StatusReasonInvalid, "spec.containers")
	post := func(body string) error {
		return c.CoreV1().RESTClient().Post().Namespace("default").Resource("configmaps").Param("fieldValidation", "Strict").
			SetHeader("Content-Type", "application/yaml").Body([]byte(body)).Do(ctx).Error()
	}
	wantRefusal(t, post(`{metadata: {name: a}, date: {}}`), metav1.StatusReasonBadRequest, `unknown field "date"`)
	wantRefusal(t, post(`{apiVersion: v1, kind: Secret, metadata: {name: a}}`), metav1.StatusReasonBadRequest, "Secret")
	wantRefusal(t, post(strings.Repeat("[", 100_000)), metav1.StatusReasonBadRequest, "max depth")
	deep := `{"a":"\"[",` + strings.Repeat(`"a":{`, 5000) + strings.Repeat("}", 5001)
	wantRefusal(t, errorOf(c.CoreV1().Namespaces().Patch(ctx, "default", types.MergePatchType, []byte(deep), metav1.PatchOptions{})),
		metav1.StatusReasonBadRequest, "more than 100 levels")
	must.Get(c.CoreV1().Namespaces().Patch(ctx, "default", types.MergePatchType,
		[]byte(`{"metadata":{"annotations":{"a":"\"`+strings.Repeat("[", 200)+`"}}}`), metav1.PatchOptions{DryRun: dryRun}))
	wantRefusal(t, post(strings.Repeat(" ", 4<<20)), metav1.StatusReasonRequestEntityTooLarge, "limit is 3145728")
	doubling := `[{"op":"add","path":"/x","value":["` + strings.Repeat("y", 1000) + `"]}` + strings.Repeat(`,{"op":"copy","from":"/x","path":"/x/-"}`, 13) + `]`
	wantRefusal(t, errorOf(c.CoreV1().Namespaces().Patch(ctx, "default", types.JSONPatchType, []byte(doubling), metav1.PatchOptions{})), metav1.StatusReasonInvalid, "")
	tiny := []byte(`{"metadata":{"name":"a"},"spec":{"containers":[{"resources":{"limits":{"cpu":"1e-100000"}}}]}}`)
	wantRefusal(t, c.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").SetHeader("Content-Type", "application/json").Body(tiny).Do(ctx).Error(),
		metav1.StatusReasonBadRequest, "1e-100000 is far beyond")
	lookalike := newPod("web-1e-100000")
	must.Get(pods.Create(ctx, lookalike, metav1.CreateOptions{DryRun: dryRun}))
	large := newPod("large")
	large.Spec.Containers[0].Args = []string{strings.Repeat("x", 2<<20)}
	wantRefusal(t, errorOf(pods.Create(ctx, large, create)), metav1.StatusReasonRequestEntityTooLarge, "make it smaller")
	wantEqual(t, "the revision", c.store.Revision(), before)
}

func TestPagesSelectorsAndCollections(t *testing.T) {
	c, ctx := start(t), t.Context()
	pods := c.CoreV1().Pods("default")
	for i := range 5 {
		pod := newPod(fmt.Sprint("p", i))
		pod.Spec.NodeName = []string{"", "n1"}[i%2]
		write(c, plan.Create, pod)
	}
	first := must.Get(pods.List(ctx, metav1.ListOptions{Limit: 3}))
	write(c, plan.Create, newPod("p9"))
	second := must.Get(pods.List(ctx, metav1.ListOptions{Limit: 3, Continue: first.Continue}))
	wantEqual(t, "the pages", fmt.Sprint(len(first.Items), len(second.Items), second.Continue), "3 2")
	wantRefusal(t, errorOf(pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nope=1"})), metav1.StatusReasonBadRequest, "spec.nope")

	must.Do(pods.DeleteCollection(ctx, remove, list))
	left := must.Get(pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=n1"})).Items
	wantEqual(t, "the pods that wait for their node", len(left), 2)
	wantEqual(t, "their grace", *left[0].DeletionGracePeriodSeconds, 30)
	wantEqual(t, "all pods", len(must.Get(pods.List(ctx, list)).Items), 2)
}

func TestFinalizersHoldAnObject(t *testing.T) {
	c, ctx := start(t), t.Context()
	deployments := c.AppsV1().Deployments("default")
	write(c, plan.Create, newDeployment("web"))
	must.Do(deployments.Delete(ctx, "web", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	held := must.Get(deployments.Get(ctx, "web", get))
	wantEqual(t, "the finalizers", fmt.Sprint(held.Finalizers), "[foregroundDeletion]")
	held.Finalizers = nil
	write(c, plan.Update, held)
	wantRefusal(t, errorOf(deployments.Get(ctx, "web", get)), metav1.StatusReasonNotFound, `deployments.apps "web" not found`)
}

func TestWatches(t *testing.T) {
	c, ctx := start(t), t.Context()
	maps := c.CoreV1().ConfigMaps("default")
	from := write(c, plan.Create, &corev1.ConfigMap{ObjectMeta: named("a")})
	second := write(c, plan.Create, &corev1.ConfigMap{ObjectMeta: named("b")})
	next := func(w watch.Interface) string {
		event := <-w.ResultChan()
		if status, failed := event.Object.(*metav1.Status); failed {
			return fmt.Sprint(event.Type, " ", status.Code)
		}
		return fmt.Sprint(event.Type, " ", nameOf(event.Object))
	}
	resumed := must.Get(maps.Watch(ctx, metav1.ListOptions{ResourceVersion: from.ResourceVersion, LabelSelector: "app=web"}))
	streamed := must.Get(maps.Watch(ctx, metav1.ListOptions{
		SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}))
	for _, want := range []string{"ADDED a", "ADDED b", "BOOKMARK "} {
		wantEqual(t, "an initial event", next(streamed), want)
	}
	second.Labels = nil
	write(c, plan.Update, second)
	wantEqual(t, "the event", next(streamed), "MODIFIED b")
	wantEqual(t, "the missed event", next(resumed), "ADDED b")
	wantEqual(t, "the event on leaving the selector", next(resumed), "DELETED b")

	for i := range 5 {
		write(c, plan.Create, &corev1.Secret{ObjectMeta: named(fmt.Sprint("big", i)), Data: map[string][]byte{"k": make([]byte, 1_000_000)}})
	}
	must.Do(c.view.WaitFor(ctx, c.store.Revision()))
	must.Do(c.store.Compact(ctx, c.store.Revision()))
	wantEqual(t, "the event from compacted history", next(must.Get(maps.Watch(ctx, metav1.ListOptions{ResourceVersion: from.ResourceVersion}))), "ERROR 410")
	wantRefusal(t, errorOf(maps.Watch(ctx, metav1.ListOptions{ResourceVersion: "999999"})), metav1.StatusReasonExpired, "list again")
}

func TestEventsAreOneKindInTwoGroups(t *testing.T) {
	c, ctx := start(t), t.Context()
	about := corev1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "web"}
	newer := c.EventsV1().Events("default")
	watching := must.Get(newer.Watch(ctx, metav1.ListOptions{FieldSelector: "regarding.name=web"}))
	must.Get(newer.Create(ctx, &eventsv1.Event{
		ObjectMeta: named("e"), Regarding: about, Note: "hello", EventTime: metav1.NowMicro(), Type: "Normal",
		Reason: "Why", Action: "Did", ReportingController: "example.com/test", ReportingInstance: "one",
	}, create))
	wantEqual(t, "the watched note", (<-watching.ResultChan()).Object.(*eventsv1.Event).Note, "hello")
	must.Get(newer.Patch(ctx, "e", types.StrategicMergePatchType, []byte(`{"series":{"count":2,"lastObservedTime":"2030-01-01T00:00:00.000000Z"}}`), metav1.PatchOptions{}))
	older := must.Get(c.CoreV1().Events("default").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=web"})).Items[0]
	wantEqual(t, "the core event", fmt.Sprint(older.Message, older.Series.Count), "hello2")
	must.Get(c.CoreV1().Events("default").Patch(ctx, "e", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{}))
	wantEqual(t, "the listed label", must.Get(newer.List(ctx, list)).Items[0].Labels["a"], "b")

	stored := must.Get(c.store.Client().KV.Get(ctx, "/registry/events/default/e")).Kvs[0]
	if stored.Lease == 0 {
		t.Error("the event never expires")
	}
}

func TestAnAutoscalerLosesNothingThroughV1(t *testing.T) {
	c, ctx := start(t), t.Context()
	metric := func(name corev1.ResourceName, percent int32) autoscalingv2.MetricSpec {
		target := autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent}
		return autoscalingv2.MetricSpec{Type: "Resource", Resource: &autoscalingv2.ResourceMetricSource{Name: name, Target: target}}
	}
	v1, v2 := c.AutoscalingV1().HorizontalPodAutoscalers("default"), c.AutoscalingV2().HorizontalPodAutoscalers("default")
	want := must.Get(v2.Create(ctx, &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: named("web"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"},
		MaxReplicas:    5, Metrics: []autoscalingv2.MetricSpec{metric("memory", 70), metric("cpu", 50)},
		Behavior: &autoscalingv2.HorizontalPodAutoscalerBehavior{},
	}}, create))
	old := &must.Get(v1.List(ctx, list)).Items[0]
	wantEqual(t, "the v1 target", *old.Spec.TargetCPUUtilizationPercentage, 50)
	old.Spec.MaxReplicas, want.Spec.MaxReplicas = 7, 7
	must.Get(v1.Update(ctx, old, update))
	must.Get(v1.Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":{"targetCPUUtilizationPercentage":60}}`), metav1.PatchOptions{}))
	want.Spec.Metrics[1] = metric("cpu", 60)
	if got := must.Get(v2.Get(ctx, "web", get)); !equality.Semantic.DeepEqual(got.Spec, want.Spec) || len(got.Annotations) > 0 {
		t.Errorf("got %v, want %v", got, want)
	}

	plain := must.Get(v1.Patch(ctx, "plain", types.ApplyPatchType, []byte(`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: plain},
 spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`), metav1.PatchOptions{FieldManager: "git"}))
	wantEqual(t, "the default target", *plain.Spec.TargetCPUUtilizationPercentage, 80)
}

func TestMetricsFollowTheirPods(t *testing.T) {
	c, ctx := start(t), t.Context()
	write(c, plan.Create, newPod("live"))
	for _, name := range []string{"live", "gone"} {
		c.view.Put(&metricsv1beta1.PodMetrics{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}})
	}
	for selector, want := range map[string]int{"app=web": 1, "app=db": 0} {
		body := string(must.Get(c.RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/pods").Param("labelSelector", selector).DoRaw(ctx)))
		wantEqual(t, "the items in "+body, strings.Count(body, `"name"`), want)
	}
}
