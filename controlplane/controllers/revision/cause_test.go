package revision

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"coracle/controlplane/plan/plantest"
)

func TestDescribe(t *testing.T) {
	const base = `spec: {containers: [{name: main, image: "host:5000/app:1", env: [{name: KEY, value: old}]}]}`
	template := func(text string) (template *corev1.PodTemplateSpec) {
		if err := yaml.UnmarshalStrict([]byte(text), &template); err != nil {
			t.Fatal(err)
		}
		return template
	}
	plantest.Expect(t, "first", describe(nil, template(base)), "created with host:5000/app:1")
	for to, want := range map[string]string{
		`spec: {containers: [{name: main, image: "host:5000/app", env: [{name: KEY, value: old}]}]}`:                          "image host:5000/app: 1 -> latest",
		`spec: {containers: [{name: main, image: "other:2"}]}`:                                                                "image host:5000/app:1 -> other:2; env KEY",
		`spec: {containers: [{name: main, image: "host:5000/app:1", args: [hidden], env: [{name: KEY, value: hidden}]}]}`:     "env KEY; main: args",
		`{metadata: {labels: {tier: a}}, spec: {hostname: a, containers: [{name: side, image: a}]}}`:                          "added container side; removed container main; label tier; hostname",
		"metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}\n" + base:                                          "restarted",
		"metadata: {annotations: {revision.coracle/config-change: 2030-01-01T00:00:00.000Z Secret db, sum: hidden}}\n" + base: "Secret db changed; annotation sum",
	} {
		plantest.Expect(t, to, describe(template(base), template(to)), want)
	}
}
