package api_test

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/internal/must"
)

// hookAt serves a webhook on loopback. It allows every request, with the patch that answer returns.
func hookAt(t *testing.T, answer func(*admissionv1.AdmissionRequest) (patch string)) registrationv1.WebhookClientConfig {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		must.Do(json.NewDecoder(req.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if patch := answer(review.Request); patch != "" {
			review.Response.Patch, review.Response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // the caller may have gone
	}))
	t.Cleanup(server.Close)
	return registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
}

func everyWriteOf(version, resource string) []registrationv1.RuleWithOperations {
	return []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{"*"},
		Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{version}, Resources: []string{resource}},
	}}
}

func (c *cluster) addMutatingHook(name string, rules []registrationv1.RuleWithOperations, answer func(*admissionv1.AdmissionRequest) string) {
	must.Get(c.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(c.t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: name + ".example.com", ClientConfig: hookAt(c.t, answer), Rules: rules, SideEffects: new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"}, ReinvocationPolicy: new(registrationv1.IfNeededReinvocationPolicy),
		}},
	}, create))
}

func TestMutatingWebhooksAreCalledAgain(t *testing.T) {
	c := start(t)
	podOf := func(request *admissionv1.AdmissionRequest) (pod corev1.Pod) {
		must.Do(json.Unmarshal(request.Object.Raw, &pod))
		return pod
	}
	c.addMutatingHook("a", everyWriteOf("v1", "pods"), func(request *admissionv1.AdmissionRequest) string {
		last := slices.Clone(podOf(request).Spec.Containers)
		slices.Reverse(last)
		return fmt.Sprintf(`[{"op": "add", "path": "/metadata/labels/last", "value": "%s-%d"}]`, last[0].Name, len(last[0].VolumeMounts))
	})
	c.addMutatingHook("b", everyWriteOf("v1", "pods"), func(request *admissionv1.AdmissionRequest) string {
		if len(podOf(request).Spec.Containers) > 1 {
			return ""
		}
		return `[{"op": "add", "path": "/spec/containers/-", "value": {"name": "side", "image": "envoy"}}]`
	})
	for _, pod := range []*corev1.Pod{must.Get(c.CoreV1().Pods("default").Create(t.Context(), newPod("a"), create)), write(c, plan.Create, newPod("b"))} {
		wantEqual(t, "the last container, and its count of mounts", pod.Labels["last"], "side-1")
		wantEqual(t, "the added container's pull policy", pod.Spec.Containers[1].ImagePullPolicy, corev1.PullAlways)
	}
}

func TestWebhookGetsTheVersionThatItAsksFor(t *testing.T) {
	c := start(t)
	c.addMutatingHook("a", everyWriteOf("v1", "horizontalpodautoscalers"), func(*admissionv1.AdmissionRequest) string {
		return `[{"op": "add", "path": "/spec/targetCPUUtilizationPercentage", "value": 33}]`
	})
	stored := must.Get(c.AutoscalingV2().HorizontalPodAutoscalers("default").Create(t.Context(), &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: named("a"),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			MaxReplicas: 2, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "a"},
		},
	}, create))
	wantEqual(t, "the target", *stored.Spec.Metrics[0].Resource.Target.AverageUtilization, 33)
}

func TestWaitingWebhookHoldsNoLock(t *testing.T) {
	c, ctx := start(t), t.Context()
	must.Get(c.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "going"}}, create))
	called, answer := make(chan struct{}), make(chan struct{})
	client := hookAt(t, func(request *admissionv1.AdmissionRequest) string {
		if request.Name == "slow" {
			called <- struct{}{}
			<-answer
		}
		return ""
	})
	must.Get(c.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "a"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "a.example.com", ClientConfig: client, Rules: everyWriteOf("*", "*/*"), TimeoutSeconds: new(int32(30)),
			SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		}},
	}, create))
	expose := func(namespace, name string, port int32) error {
		return errorOf(c.CoreV1().Services(namespace).Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80, NodePort: port}}},
		}, create))
	}
	slow := make(chan error)
	go func() { slow <- expose("going", "slow", 30001) }()
	<-called
	must.Do(expose("default", "quick", 30002))
	wantRefusal(t, expose("default", "rival", 30001), metav1.StatusReasonInvalid, "already allocated")
	must.Do(c.CoreV1().Namespaces().Delete(ctx, "going", remove))
	must.Get(c.api.Write(ctx, "kubelet", plan.Write{Verb: plan.Create, Object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "slow"}}}))
	close(answer)
	wantRefusal(t, <-slow, metav1.StatusReasonForbidden, "being terminated")
	must.Do(expose("default", "rival", 30001))
}

// Clients and controllers race to create pods of random sizes, with no quota controller running.
func TestQuotaIsNeverOvershot(t *testing.T) {
	c, ctx, random := start(t), t.Context(), rand.New(rand.NewPCG(1, 2))
	const hard = 1000
	must.Get(c.CoreV1().ResourceQuotas("default").Create(ctx, &corev1.ResourceQuota{
		ObjectMeta: named("q"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.cpu": resource.MustParse("1")}},
	}, create))
	pods := c.CoreV1().Pods("default")
	for round := range 4 {
		sizes := random.Perm(60)
		var used atomic.Int64
		errs := race(len(sizes), func(i int) (err error) {
			pod := newPod(fmt.Sprint("p", i))
			pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": *resource.NewMilliQuantity(int64(sizes[i]+1), resource.DecimalSI)}
			if i%2 == 0 {
				_, err = pods.Create(ctx, pod, create)
			} else {
				_, err = c.api.Write(ctx, "test", plan.Write{Verb: plan.Create, Object: pod})
			}
			if err == nil {
				used.Add(int64(sizes[i] + 1))
			}
			return err
		})
		for i, err := range errs {
			if err != nil && (!apierrors.IsForbidden(err) || used.Load()+int64(sizes[i]+1) <= hard) {
				t.Errorf("round %d: a pod of %dm got %v, with %dm used", round, sizes[i]+1, err, used.Load())
			}
		}
		if used.Load() > hard || cmp.Or(errs...) == nil {
			t.Fatalf("round %d: %dm are used", round, used.Load())
		}
		must.Do(pods.DeleteCollection(ctx, remove, list))
	}
}
