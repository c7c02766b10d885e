package configwatch

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/daemonset"
	"coracle/controlplane/controllers/deployment"
	"coracle/controlplane/controllers/replicaset"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

type step = func(*plantest.Cluster)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func create(name string) step {
	return func(c *plantest.Cluster) { c.Create(&corev1.ConfigMap{ObjectMeta: named(name)}) }
}

func setConfig(value string) step {
	return func(c *plantest.Cluster) {
		plantest.Edit(c, "app", func(config *corev1.ConfigMap) { config.Data = map[string]string{"key": value} })
	}
}

func setSecret(name string) step {
	return func(c *plantest.Cluster) {
		plantest.Edit(c, name, func(secret *corev1.Secret) { secret.StringData = map[string]string{"key": "value"} })
	}
}

func edit(change func(*appsv1.DaemonSet)) step {
	return func(c *plantest.Cluster) { plantest.Edit(c, "web", change) }
}

func wait(c *plantest.Cluster) { c.Advance(time.Minute) }

func TestWhatRolls(t *testing.T) {
	relabel := func(c *plantest.Cluster) {
		plantest.Edit(c, "app", func(config *corev1.ConfigMap) { config.Labels = map[string]string{"a": "b"} })
	}
	remove := func(c *plantest.Cluster) { plantest.Delete[*corev1.ConfigMap](c, "app", metav1.DeleteOptions{}) }
	replace := edit(func(set *appsv1.DaemonSet) {
		set.Annotations, set.Spec.Template.Annotations = map[string]string{annotations.RestartOnChangeKey: "true"}, nil
	})
	rollBack := edit(func(set *appsv1.DaemonSet) {
		set.Spec.Template.Annotations = nil
		annotations.MarkRolledBack(set)
	})
	newImage := edit(func(set *appsv1.DaemonSet) { set.Spec.Template.Spec.Containers[0].Image = "v2" })
	off := edit(func(set *appsv1.DaemonSet) { set.Annotations[annotations.RestartOnChangeKey] = "false" })
	for name, test := range map[string]struct {
		steps     []step
		templates string
	}{
		"one edit":                  {[]step{setConfig("a")}, "2"},
		"two edits":                 {[]step{setConfig("a"), wait, setConfig("b")}, "3"},
		"the same data again":       {[]step{setConfig("a"), wait, setConfig("a")}, "2"},
		"two objects together":      {[]step{setConfig("a"), setSecret("db")}, "2"},
		"an edit with a new image":  {[]step{setConfig("a"), newImage}, "2"},
		"the same manifest again":   {[]step{setSecret("db"), wait, replace}, "2"},
		"a rollback sticks":         {[]step{setConfig("a"), wait, rollBack}, "3"},
		"labels":                    {[]step{relabel}, "1"},
		"a pull secret":             {[]step{setSecret("login")}, "1"},
		"a deletion":                {[]step{remove}, "1"},
		"made again alike":          {[]step{remove, wait, create("app"), wait, remove, create("app")}, "1"},
		"made again otherwise":      {[]step{setConfig("a"), wait, remove, wait, create("app")}, "3"},
		"a new image with an edit":  {[]step{newImage, setConfig("a")}, "2"},
		"a new image, then an edit": {[]step{newImage, wait, setConfig("a")}, "3"},
		"a required one appears":    {[]step{create("required")}, "1"},
		"an optional one appears":   {[]step{create("optional")}, "2"},
		"turned off":                {[]step{off, setConfig("a")}, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := plantest.New(t, Controller())
			create("app")(c)
			c.Create(&corev1.Secret{ObjectMeta: named("db")})
			c.Create(&corev1.Secret{ObjectMeta: named("login")})
			plantest.Put[*appsv1.DaemonSet](c, "web", `
metadata: {annotations: {coracle/restart-on-change: "true", deprecated.daemonset.template.generation: "1"}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      imagePullSecrets: [{name: login}]
      volumes: [{name: app, configMap: {name: app}}]
      containers:
      - name: main
        image: v1
        envFrom: [{secretRef: {name: db}}, {configMapRef: {name: required}}, {configMapRef: {name: optional, optional: true}}]`)
			wait(c)
			for _, step := range test.steps {
				c.Settle()
				step(c)
			}
			wait(c)
			plantest.Expect(t, "templates", plantest.Get[*appsv1.DaemonSet](c, "web").Annotations[appsv1.DeprecatedTemplateGeneration], test.templates)
		})
	}
}

// However a new template and new data interleave, every pod ends up with the data,
// the bound holds, and if they come close together there is one rollout.
func TestTemplateThenData(t *testing.T) {
	plantest.Seeds(t, 60, func(t *testing.T, seed uint64) {
		c := plantest.WithAgents(t, seed, Controller(), deployment.Controller(), replicaset.Controller(), daemonset.Controller())
		create("app")(c)
		meta, template, floor := named("web"), plantest.Template("v1"), 3
		annotations.Set(&meta, annotations.RestartOnChangeKey, "true")
		template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "app"}}}}
		newImage := func() {
			plantest.Edit(c, "web", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "v2" })
		}
		if seed%2 == 0 {
			c.Create(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(3)), Selector: plantest.Selector(), Template: template}})
		} else {
			c.Create(&appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: plantest.Selector(), Template: template}})
			floor, newImage = 2, func() { edit(func(set *appsv1.DaemonSet) { set.Spec.Template.Spec.Containers[0].Image = "v2" })(c) }
		}
		c.Finish()
		c.Observe = func(_, _ view.Object) {
			if serving := len(c.Pods(plantest.Serving)); serving < floor {
				t.Fatalf("%d pods serve, below %d", serving, floor)
			}
		}
		newImage()
		gap := plantest.Pick(c, 0, 0, 100*time.Millisecond, 900*time.Millisecond, 1500*time.Millisecond)
		if c.Steps(c.Random.IntN(30)); gap > 0 {
			c.Advance(gap)
		}
		stale := map[types.UID]bool{}
		for _, pod := range c.Pods() {
			stale[pod.UID] = true
		}
		setConfig("a")(c)
		c.Finish()
		plantest.Expect(t, "pods with the data", len(c.Pods(plantest.Runs("v2"), func(pod *corev1.Pod) bool { return !stale[pod.UID] })), 3)
		plantest.Expect(t, "a second rollout", len(c.Said("ConfigChanged")), int(gap/time.Second))
	})
}
