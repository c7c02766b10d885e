package env

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"coracle/agent/downward"
	"coracle/proto"
)

func resolve(t *testing.T, manifest string) (Variables, error) {
	t.Helper()
	var container corev1.Container
	if err := yaml.UnmarshalStrict([]byte(manifest), &container); err != nil {
		t.Fatal(err)
	}
	return Resolve(&container, Sources{
		Facts: downward.Facts{
			Pod:   &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "web"}}},
			PodIP: "10.0.0.5", Allocatable: corev1.ResourceList{"memory": resource.MustParse("1Gi")},
		},
		ConfigMaps: map[string]*corev1.ConfigMap{"settings": {Data: map[string]string{"A": "1", "B": "$(A)"}}},
		Secrets:    map[string]*corev1.Secret{"login": {Data: map[string][]byte{"word": []byte("hush"), "blob": {0}}}},
		Links:      Variables{"A": "link", "DB_PORT": "5432"},
	})
}

func TestEverySourceInOrder(t *testing.T) {
	got, err := resolve(t, `
resources: {requests: {cpu: 250m}}
envFrom: [{configMapRef: {name: settings}}, {prefix: X_, configMapRef: {name: settings}}, {secretRef: {name: absent, optional: true}}]
env:
- {name: EARLY, value: "$(WORD) $(A) $(DB_PORT)"}
- {name: WORD, valueFrom: {secretKeyRef: {name: login, key: word}}}
- {name: X_A, value: "$(WORD)"}
- {name: A, valueFrom: {configMapKeyRef: {name: settings, key: absent, optional: true}}}
- {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
- {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
- {name: MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}`)
	want := Variables{
		"A": "1", "B": "$(A)", "X_A": "hush", "X_B": "$(A)", "DB_PORT": "5432", "EARLY": "$(WORD) 1 5432",
		"WORD": "hush", "APP": "web", "IP": "10.0.0.5", "CPU": "1", "MIB": "1024",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestErrorsNameWhatIsMissing(t *testing.T) {
	for manifest, want := range map[string]string{
		`envFrom: [{configMapRef: {name: absent}}]`:                          `configmap "absent" not found`,
		`env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: k}}}]`: `couldn't find key k in Secret shop/login`,
		`envFrom: [{secretRef: {name: login}}]`:                              `blob holds a NUL byte`,
	} {
		if _, err := resolve(t, manifest); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", manifest, err)
		}
	}
}

func TestExpansion(t *testing.T) {
	variables := Variables{"A": "$(B)", "B": "b", "EMPTY": ""}
	for text, want := range map[string]string{
		"$(A)$(B)": "$(B)b", "$$(B)": "$(B)", "$$$(B)": "$b", "$B ${B} $": "$B ${B} $", "$(C) $()": "$(C) $()",
		"$(B": "$(B", "<$(EMPTY)>": "<>", "$(($(B)+1))": "$(($(B)+1))",
	} {
		if got, _ := variables.expand(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
	if _, err := variables.ExpandPath("logs/$(EMPTY)"); err == nil {
		t.Error("a path may be built from an empty value")
	}
}

func TestAbsurdSizesAreRefused(t *testing.T) {
	doubling := func(times int) string {
		return "env:\n- {name: A, value: x}" + strings.Repeat("\n- {name: A, value: $(A)$(A)}", times)
	}
	if _, err := resolve(t, doubling(60)); !errors.Is(err, errTooLong) {
		t.Errorf("one huge variable: %v", err)
	}
	if _, err := resolve(t, doubling(16)+strings.Repeat("\n- {name: B, value: $(A)}", 40)); !errors.Is(err, errTooMany) {
		t.Errorf("many large variables: %v", err)
	}
	variables, _ := resolve(t, doubling(16))
	if _, err := variables.ExpandAll(slices.Repeat([]string{"$(A)"}, 40)); !errors.Is(err, errTooMany) {
		t.Errorf("many large arguments: %v", err)
	}
}

func TestLinks(t *testing.T) {
	services := func(namespace string) []*proto.Service {
		if namespace == "default" {
			return []*proto.Service{{Name: "kubernetes", ClusterIp: "10.96.0.1"}, {Name: "foreign", ClusterIp: "10.96.0.2"}}
		}
		return []*proto.Service{
			{Name: "headless"},
			{Name: "my-db", ClusterIp: "10.96.0.3", Ports: []*proto.ServicePort{{Name: "main-port", Protocol: "TCP", Port: 54}}},
		}
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
	want := []string{
		"KUBERNETES_SERVICE_HOST=10.96.0.1", "MY_DB_PORT=tcp://10.96.0.3:54", "MY_DB_PORT_54_TCP=tcp://10.96.0.3:54",
		"MY_DB_PORT_54_TCP_ADDR=10.96.0.3", "MY_DB_PORT_54_TCP_PORT=54", "MY_DB_PORT_54_TCP_PROTO=tcp",
		"MY_DB_SERVICE_HOST=10.96.0.3", "MY_DB_SERVICE_PORT=54", "MY_DB_SERVICE_PORT_MAIN_PORT=54",
	}
	if diff := cmp.Diff(want, Links(pod, services).List()); diff != "" {
		t.Error(diff)
	}
	pod.Spec.EnableServiceLinks = ptr.To(false)
	if diff := cmp.Diff(want[:1], Links(pod, services).List()); diff != "" {
		t.Error(diff)
	}
}
