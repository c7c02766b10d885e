package binding

import (
	"fmt"
	"testing"

	"coracle/controlplane/plan/plantest"
)

// Every third node is tainted, which is all of one district.
func TestAPodMovesOnFromADistrictThatHasNoPlace(t *testing.T) {
	c := plantest.New(t, Controller())
	for n := range 3 * 100 {
		c.Node(fmt.Sprintf("n%03d", n), []string{`spec: {taints: [{key: closed, effect: NoSchedule}]}`, `{}`, `{}`}[n%3])
	}
	for n := range 12 {
		pod := fmt.Sprint("p", n)
		c.Pod(pod, "")
		var number int
		if _, err := fmt.Sscanf(fate(c, pod), "n%d", &number); err != nil || number%3 == 0 {
			t.Fatalf("%s went to %q", pod, fate(c, pod))
		}
	}
}

// In a large cluster most pods are shown only some of the nodes, which must never cost one its place.
func TestALargeClusterStillFindsTheOneRightNode(t *testing.T) {
	const softly = `spec: {taints: [{key: old, effect: PreferNoSchedule}]}`
	for name, test := range map[string]struct {
		others, onOthers, pod []string
	}{
		"by its label":   {others: []string{`metadata: {labels: {zone: b}}`}, pod: []string{`spec: {nodeSelector: {zone: a}}`}},
		"by soft taints": {others: []string{softly}},
		"by a zone's aversion": {others: []string{`metadata: {labels: {zone: b}}`}, pod: []string{web}, onOthers: []string{`spec: {affinity: {podAntiAffinity: {
			requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}}`}},
	} {
		t.Run(name, func(t *testing.T) {
			c := plantest.New(t, Controller())
			c.Node("right", `metadata: {labels: {zone: a}}`)
			for n := range 3 * 100 {
				c.Node(fmt.Sprint("n", n), test.others...)
			}
			c.Pod("placed", "n7", test.onOthers...)
			for n := range 8 {
				pod := fmt.Sprint("p", n)
				if c.Pod(pod, "", test.pod...); fate(c, pod) != "right" {
					t.Fatalf("%s went to %q", pod, fate(c, pod))
				}
			}
		})
	}
}
