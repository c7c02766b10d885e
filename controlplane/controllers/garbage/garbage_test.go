package garbage

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/kinds"
	"coracle/controlplane/plan/plantest"
)

type item = *corev1.ConfigMap

func add(c *plantest.Cluster, name string, owners ...string) {
	var refs []string
	for _, owner := range owners {
		refs = append(refs, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, name: %s, uid: %[1]s, blockOwnerDeletion: true}`, owner))
	}
	plantest.Put[item](c, name, `metadata: {ownerReferences: [`+strings.Join(refs, ", ")+`]}`)
}

func remove(c *plantest.Cluster, name string, policy metav1.DeletionPropagation) {
	plantest.Delete[item](c, name, metav1.DeleteOptions{PropagationPolicy: &policy})
}

func left(c *plantest.Cluster) (names []string) {
	c.Settle()
	for _, object := range plantest.All[item](c) {
		names = append(names, object.Name)
	}
	return names
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[metav1.DeletionPropagation][]string{
		metav1.DeletePropagationBackground: {"leaf"},
		metav1.DeletePropagationForeground: {"leaf", "middle", "top"},
		metav1.DeletePropagationOrphan:     {"leaf", "middle"},
	} {
		c := plantest.New(t, Controller(kinds.All()))
		add(c, "top")
		add(c, "middle", "top")
		add(c, "leaf", "middle")
		plantest.Put[item](c, "leaf", `metadata: {finalizers: [example.com/hold]}`)
		remove(c, "top", policy)
		plantest.Expect(t, string(policy)+" while the leaf is held", left(c), want)
		if plantest.Put[item](c, "leaf", `metadata: {finalizers: null}`); policy != metav1.DeletePropagationOrphan {
			want = nil
		}
		plantest.Expect(t, string(policy), left(c), want)
	}
}

func TestOnlyAKnownAbsenceCollects(t *testing.T) {
	c := plantest.New(t, Controller(kinds.All()))
	plantest.Put[item](c, "custom", plantest.OwnedBy("example.com/v1", "Widget", "w"))
	plantest.Put[item](c, "lookalike", plantest.OwnedBy("serving.example.com/v1", "Service", "s"))
	plantest.Put[item](c, "in-memory", plantest.OwnedBy("v1", "Silence", "s"))
	c.Node("n1", plantest.OwnedBy("v1", "ConfigMap", "nowhere"))
	plantest.Put[item](c, "of-node", plantest.OwnedBy("v1", "Node", "n1"))
	plantest.Put[item](c, "namesake", `metadata: {uid: new}`)
	add(c, "of-predecessor", "namesake")
	plantest.Expect(t, "left", left(c), []string{"custom", "in-memory", "lookalike", "namesake", "of-node"})
}

func TestARingDoesNotWaitForItself(t *testing.T) {
	c := plantest.New(t, Controller(kinds.All()))
	add(c, "a", "c")
	add(c, "b", "a")
	add(c, "c", "b")
	remove(c, "a", metav1.DeletePropagationForeground)
	plantest.Expect(t, "left", left(c), nil)
}

func TestAnOwnersChangeDoesNotWakeItsDependents(t *testing.T) {
	c := plantest.New(t, Controller(kinds.All()))
	add(c, "owner")
	add(c, "dependent", "owner")
	c.Settle()
	plantest.Put[item](c, "owner", `data: {a: b}`)
	c.Step()
	plantest.Expect(t, "a second pass", c.Step(), false)
}

func TestExactlyTheUnownedAreCollected(t *testing.T) {
	for seed := range uint64(100) {
		c := plantest.New(t, Controller(kinds.All()))
		c.Random = rand.New(rand.NewPCG(seed, 0))
		alive, doomed := map[string]bool{}, map[string]bool{}
		var want []string
		for i := range 10 {
			name := fmt.Sprint("o", i)
			var owners []string
			for _, j := range c.Random.Perm(i)[:min(i, c.Random.IntN(3))] {
				owners = append(owners, fmt.Sprint("o", j))
				alive[name] = alive[name] || alive[fmt.Sprint("o", j)]
			}
			add(c, name, owners...)
			doomed[name] = c.Random.IntN(4) == 0
			if alive[name] = !doomed[name] && (alive[name] || owners == nil); alive[name] {
				want = append(want, name)
			}
		}
		for _, i := range c.Random.Perm(10) {
			if name := fmt.Sprint("o", i); doomed[name] {
				remove(c, name, []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground}[i%2])
			}
			c.Step()
		}
		plantest.Expect(t, fmt.Sprint("seed ", seed), left(c), want)
	}
}
