package pinning

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/plan/plantest"
)

const workload = `spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: app}]}}}`

func start(t *testing.T, pin bool) *plantest.Cluster {
	c, setting := plantest.New(t, Controller()), fmt.Sprintf(`metadata: {annotations: {coracle/pin-images: "%t"}}`, pin)
	plantest.Put[*appsv1.Deployment](c, "web", workload, setting)
	plantest.Put[*appsv1.ReplicaSet](c, "web-1", workload, setting, plantest.OwnedBy("apps/v1", "Deployment", "web"))
	return c
}

func addPod(c *plantest.Cluster, name, build string, early bool) {
	layers := []string{plantest.OwnedBy("apps/v1", "ReplicaSet", "web-1"), fmt.Sprintf(`status: {containerStatuses: [{name: main, imageID: %q}]}`, build)}
	if early {
		layers = append(layers, `metadata: {annotations: {revision.coracle/unpinned: "true"}}`)
	}
	c.Pod(name, "node1", layers...)
	c.Settle()
}

func images(c *plantest.Cluster) (names []string) {
	for _, pod := range c.Pods() {
		names = append(names, pod.Spec.Containers[0].Image)
	}
	return names
}

func TestFirstBuildWins(t *testing.T) {
	c := start(t, true)
	next := func() corev1.Container {
		rs := plantest.Get[*appsv1.ReplicaSet](c, "web-1")
		return Pin(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "app"}}}}, rs, rs).Spec.Containers[0]
	}
	plantest.Expect(t, "a first pod", next(), corev1.Container{Image: "app", ImagePullPolicy: corev1.PullAlways})
	addPod(c, "a-waiting", "", true)
	addPod(c, "b-first", "app@sha256:1", true)
	addPod(c, "c-raced", "app@sha256:2", true)
	plantest.Expect(t, "images", images(c), []string{"app@sha256:1", "app@sha256:1", "app@sha256:1"})
	plantest.Expect(t, "a later pod", next(), corev1.Container{Image: "app@sha256:1"})
	plantest.Expect(t, "warnings", len(c.Said("MixedImages")), 0)
}

func TestTurningItOnRestartsNothing(t *testing.T) {
	c := start(t, true)
	addPod(c, "a", "app@sha256:1", false)
	addPod(c, "b", "app@sha256:2", false)
	plantest.Expect(t, "images", images(c), []string{"app@sha256:1", "app"})
}

func TestTwoBuildsDrawOneWarning(t *testing.T) {
	c := start(t, false)
	for i, build := range []string{"1", "1", "2", "3"} {
		addPod(c, fmt.Sprint("pod", i), "app@sha256:"+build, false)
		plantest.Expect(t, "warnings", len(c.Said("MixedImages")), i/2)
	}
	plantest.Expect(t, "images", images(c), []string{"app", "app", "app", "app"})
}
