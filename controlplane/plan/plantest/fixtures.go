package plantest

import (
	"fmt"
	"strconv"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
)

// Layers for Pod.
const (
	Running = `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`
	Unready = `status: {phase: Running, conditions: [{type: Ready, status: "False"}]}`
)

// Node adds a Ready node with 4 cores, 4Gi and room for 110 pods.
func (c *Cluster) Node(name string, layers ...string) {
	c.t.Helper()
	Put[*corev1.Node](c, name, append([]string{
		fmt.Sprintf(`metadata: {labels: {kubernetes.io/hostname: %s}, annotations: {coracle/volume-root: /volumes}}`, name),
		`status: {allocatable: {cpu: 4, memory: 4Gi, pods: 110}, conditions: [{type: Ready, status: "True"}]}`,
	}, layers...)...)
}

// Pod adds a pod with one container, on a node unless that is empty.
func (c *Cluster) Pod(name, node string, layers ...string) {
	c.t.Helper()
	base := fmt.Sprintf(`{spec: {nodeName: %q, containers: [{name: main, image: app}]}, status: {phase: Pending}}`, node)
	Put[*corev1.Pod](c, name, append([]string{base}, layers...)...)
}

// Requests is a layer for Pod, such as Requests("cpu: 1").
func Requests(list string) string {
	return fmt.Sprintf(`spec: {containers: [{name: main, image: app, resources: {requests: {%s}}}]}`, list)
}

// OwnedBy is a layer that names an object's controller, which was made by Put.
func OwnedBy(apiVersion, kind, name string) string {
	return fmt.Sprintf(`metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true, blockOwnerDeletion: true}]}`,
		apiVersion, kind, name)
}

// Expect ends the test unless got and want are equal. Nil and empty count alike.
func Expect[V any](t T, what string, got, want V) {
	t.Helper()
	if difference := gocmp.Diff(want, got, cmpopts.EquateEmpty()); difference != "" {
		t.Fatalf("%s (-want +got):\n%s", what, difference)
	}
}

// Seeds runs a property test once for each of count seeds, which name the subtests.
func Seeds(t *testing.T, count uint64, test func(t *testing.T, seed uint64)) {
	for seed := range count {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { test(t, seed) })
	}
}

// Pick returns one of the choices at random.
func Pick[V any](c *Cluster, choices ...V) V { return choices[c.Random.IntN(len(choices))] }
