package namespace

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/kinds"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/reports"
)

func newCluster(t *testing.T) *plantest.Cluster {
	c := plantest.New(t, Controller([]byte("PEM"), kinds.All()))
	plantest.Put[*corev1.Namespace](c, plantest.Namespace, `spec: {finalizers: [kubernetes]}`)
	c.Settle()
	return c
}

func TestFurnishingsAreRepaired(t *testing.T) {
	c := newCluster(t)
	plantest.Delete[*corev1.ServiceAccount](c, "default", metav1.DeleteOptions{})
	plantest.Put[*corev1.ConfigMap](c, rootCertificateName, `data: {ca.crt: forged}`)
	c.Settle()
	plantest.Expect(t, "accounts", plantest.Names[*corev1.ServiceAccount](c), []string{"default"})
	plantest.Expect(t, "certificate", plantest.Get[*corev1.ConfigMap](c, rootCertificateName).Data, map[string]string{"ca.crt": "PEM"})
}

func TestDeletionStopsPodsFirstAndSaysWhatItWaitsFor(t *testing.T) {
	c := newCluster(t)
	c.Pod("web", "n1")
	plantest.Put[*appsv1.Deployment](c, "web")
	plantest.Put[*corev1.Secret](c, "key", `metadata: {finalizers: [example.com/hold]}`)
	plantest.Put[*corev1.Secret](c, "bystander", `metadata: {namespace: other}`)
	c.View.Put(&reports.PodReport{ObjectMeta: metav1.ObjectMeta{Namespace: plantest.Namespace, Name: "in-memory"}})
	waitsFor := func(condition int) string {
		c.Settle()
		return plantest.Get[*corev1.Namespace](c, plantest.Namespace).Status.Conditions[condition].Message
	}

	plantest.Delete[*corev1.Namespace](c, plantest.Namespace, metav1.DeleteOptions{})
	plantest.Expect(t, "condition", waitsFor(0), "Some resources are remaining: pods. has 1 resource instances")
	plantest.Expect(t, "Secrets while the pod stops", plantest.Names[*corev1.Secret](c), []string{"key", "bystander"})
	plantest.Expect(t, "Deployments", plantest.Names[*appsv1.Deployment](c), nil)

	plantest.Delete[*corev1.Pod](c, "web", *metav1.NewDeleteOptions(0))
	plantest.Expect(t, "condition", waitsFor(1), "Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances")

	plantest.Put[*corev1.Secret](c, "key", `metadata: {finalizers: null}`)
	c.Settle()
	plantest.Expect(t, "namespaces", len(plantest.All[*corev1.Namespace](c)), 0)
	plantest.Expect(t, "Secrets", plantest.Names[*corev1.Secret](c), []string{"bystander"})
}
