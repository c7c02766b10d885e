package binding

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/reports"
)

const (
	web       = `metadata: {labels: {app: web}}`
	byHost    = `{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}`
	shunWeb   = `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [` + byHost + `]}}}`
	seekWeb   = `spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [` + byHost + `]}}}`
	hostPort  = `spec: {containers: [{name: main, image: app, ports: [{containerPort: 80, hostPort: 80}]}]}`
	tainted   = `spec: {taints: [{key: gpu, value: "yes", effect: NoSchedule}]}`
	important = `spec: {priority: 100}`
)

func spreadBy(key, more string) string {
	return `spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: ` + key + `, labelSelector: {matchLabels: {app: web}}, ` + more + `}]}`
}

func twoNodes(t plantest.T) *plantest.Cluster {
	c := plantest.New(t, Controller())
	c.Node("n1", `metadata: {labels: {zone: a}}`)
	c.Node("n2", `metadata: {labels: {zone: b}}`)
	return c
}

// fate is the pod's node, or else why it has none.
func fate(c *plantest.Cluster, name string) string {
	c.Settle()
	pod := plantest.Get[*corev1.Pod](c, name)
	if scheduled := podstate.Condition(pod, corev1.PodScheduled); scheduled != nil && pod.Spec.NodeName == "" {
		why, _, _ := strings.Cut(strings.TrimPrefix(scheduled.Message, "0/2 nodes are available: "), ". preemption")
		return why
	}
	return pod.Spec.NodeName
}

func TestPlacement(t *testing.T) {
	cpu := func(amount string) string { return plantest.Requests("cpu: " + amount) }
	for name, test := range map[string]struct {
		n1, n2, onN1, onN2, pod []string
		want                    string
	}{
		"emptier node":       {onN1: []string{cpu("1")}, want: "n2"},
		"exact fit":          {onN1: []string{cpu("1m")}, pod: []string{cpu("4")}, want: "n2"},
		"finished pod":       {onN1: []string{cpu("4"), `status: {phase: Succeeded}`}, onN2: []string{cpu("4")}, pod: []string{cpu("1")}, want: "n1"},
		"absurd request":     {pod: []string{plantest.Requests(`cpu: "1e30", memory: 7Ei`)}, want: "2 Insufficient cpu, 2 Insufficient memory"},
		"extended resource":  {n2: []string{`status: {allocatable: {example.com/gpu: 1}}`}, pod: []string{plantest.Requests("example.com/gpu: 1")}, want: "n2"},
		"big init container": {pod: []string{`spec: {initContainers: [{name: i, image: app, resources: {requests: {cpu: 5}}}]}`}, want: "2 Insufficient cpu"},
		"full and cordoned": {
			n1: []string{`status: {allocatable: {pods: 1}}`}, onN1: []string{web}, n2: []string{`spec: {unschedulable: true}`},
			want: "1 Too many pods, 1 node(s) were unschedulable",
		},
		"taint and selector": {
			n1: []string{tainted}, pod: []string{`spec: {nodeSelector: {zone: a}}`},
			want: "1 node(s) didn't match Pod's node affinity/selector, 1 node(s) had untolerated taint {gpu: yes}",
		},
		"toleration": {n1: []string{tainted}, pod: []string{`spec: {tolerations: [{key: gpu, operator: Exists}]}`}, want: "n1"},
		"soft taint": {n1: []string{`spec: {taints: [{key: gpu, effect: PreferNoSchedule}]}`}, onN2: []string{cpu("3")}, want: "n2"},
		"host port":  {onN1: []string{hostPort}, onN2: []string{hostPort}, pod: []string{hostPort}, want: "2 node(s) didn't have free ports for the requested pod ports"},
		"other protocol": {
			onN1: []string{hostPort}, onN2: []string{hostPort}, pod: []string{strings.Replace(hostPort, "hostPort", "protocol: UDP, hostPort", 1)}, want: "n1",
		},
		"node preference": {onN2: []string{cpu("3")}, want: "n2", pod: []string{`spec: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
			{weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [b]}]}}]}}}`}},
		"pod preference": {onN2: []string{web}, want: "n2", pod: []string{
			`spec: {affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: ` + byHost + `}]}}}`}},
		"affinity":           {onN2: []string{web}, pod: []string{seekWeb}, want: "n2"},
		"affinity to nobody": {pod: []string{seekWeb}, want: "2 node(s) didn't match pod affinity rules"},
		"first of its group": {pod: []string{web, seekWeb}, want: "n1"},
		"anti-affinity both ways": {
			onN1: []string{web}, onN2: []string{shunWeb}, pod: []string{web, shunWeb},
			want: "1 node(s) didn't match pod anti-affinity rules, 1 node(s) didn't satisfy existing pods anti-affinity rules",
		},
		"other namespace": {onN1: []string{web, `metadata: {namespace: other}`}, onN2: []string{web}, pod: []string{shunWeb}, want: "n1"},
		"chosen namespaces": {
			onN1: []string{web, `metadata: {namespace: other}`}, onN2: []string{cpu("3")}, want: "n2",
			pod: []string{strings.Replace(shunWeb, "topologyKey", "namespaces: [other], topologyKey", 1)},
		},
		"skew": {
			onN1: []string{web}, n2: []string{tainted}, pod: []string{web, spreadBy("zone", "whenUnsatisfiable: DoNotSchedule")},
			want: "1 node(s) didn't match pod topology spread constraints, 1 node(s) had untolerated taint {gpu: yes}",
		},
		"skew among tolerated nodes": {
			onN1: []string{web}, n2: []string{tainted}, pod: []string{web, spreadBy("zone", "whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor")}, want: "n1",
		},
		"too few domains": {
			onN1: []string{web}, onN2: []string{web}, pod: []string{web, spreadBy("zone", "whenUnsatisfiable: DoNotSchedule, minDomains: 3")},
			want: "2 node(s) didn't match pod topology spread constraints",
		},
		"no such label": {
			pod: []string{spreadBy("rack", "whenUnsatisfiable: DoNotSchedule")}, want: "2 node(s) didn't match pod topology spread constraints (missing required label)",
		},
		"soft spread":     {onN1: []string{web}, onN2: []string{cpu("3")}, pod: []string{web, spreadBy("zone", "whenUnsatisfiable: ScheduleAnyway")}, want: "n2"},
		"gated":           {pod: []string{`spec: {schedulingGates: [{name: quota}]}`}, want: "Scheduling is blocked due to non-empty scheduling gates"},
		"other scheduler": {pod: []string{`spec: {schedulerName: mine}`}, want: ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := twoNodes(t)
			plantest.Put[*corev1.Node](c, "n1", test.n1...)
			plantest.Put[*corev1.Node](c, "n2", test.n2...)
			for node, layers := range map[string][]string{"n1": test.onN1, "n2": test.onN2} {
				if layers != nil {
					c.Pod("on-"+node, node, layers...)
				}
			}
			for i := range test.pod {
				test.pod[i] = strings.ReplaceAll(test.pod[i], "\t", " ")
			}
			c.Pod("new", "", test.pod...)
			plantest.Expect(t, "fate", fate(c, "new"), test.want)
		})
	}
}

func TestSiblingsSpreadOverUnequalNodes(t *testing.T) {
	c := twoNodes(t)
	c.Pod("hog", "n1", plantest.Requests("cpu: 3, memory: 3Gi"))
	held := map[string]int{}
	for i := range 6 {
		c.Pod(fmt.Sprint("web", i), "", plantest.OwnedBy("apps/v1", "ReplicaSet", "web"))
	}
	for i := range 6 {
		held[fate(c, fmt.Sprint("web", i))]++
	}
	plantest.Expect(t, "pods by node", held, map[string]int{"n1": 3, "n2": 3})
}

func TestSilentNodes(t *testing.T) {
	const unreachable = `spec: {tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute%s}]}`
	c := twoNodes(t)
	c.Pod("hog", "n2", plantest.Requests("cpu: 3"))
	c.View.Put(&reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: "n1"}})
	c.Pod("free", "", `spec: {tolerations: [{operator: Exists}]}`)
	c.Pod("patient", "", plantest.Requests("cpu: 2"), fmt.Sprintf(unreachable, ""))
	c.Pod("plain", "", plantest.Requests("cpu: 2"), fmt.Sprintf(unreachable, ", tolerationSeconds: 300"))
	plantest.Expect(t, "a pod with a choice", fate(c, "free"), "n2")
	plantest.Expect(t, "a pod that tolerates silence", fate(c, "patient"), "n1")
	plantest.Expect(t, "a pod with the default toleration", fate(c, "plain"), "1 Insufficient cpu, 1 node(s) were not sending heartbeats")
}

func TestPreemptionTakesTheFewestAndLeastImportant(t *testing.T) {
	c := twoNodes(t)
	c.Pod("middling", "n1", plantest.Requests("cpu: 4"), `spec: {priority: 50}`)
	c.Pod("elder", "n2", plantest.Requests("cpu: 2"))
	c.Advance(time.Second)
	c.Pod("younger", "n2", plantest.Requests("cpu: 2"))
	c.Pod("meek", "", plantest.Requests("cpu: 3"), `spec: {priority: 60, preemptionPolicy: Never}`)
	c.Pod("urgent", "", plantest.Requests("cpu: 2"), important)
	c.Settle()
	plantest.Expect(t, "victims", c.Said("Preempted"), []string{"Preempted by pod urgent on node n2"})
	plantest.Expect(t, "nomination", plantest.Get[*corev1.Pod](c, "urgent").Status.NominatedNodeName, "n2")
	plantest.Expect(t, "reason", podstate.Condition(plantest.Get[*corev1.Pod](c, "younger"), corev1.DisruptionTarget).Reason, "PreemptionByScheduler")

	c.Pod("replacement", "", plantest.Requests("cpu: 2"))
	plantest.Delete[*corev1.Pod](c, "younger", *metav1.NewDeleteOptions(0))
	plantest.Expect(t, "the preemptor", fate(c, "urgent"), "n2")
	plantest.Expect(t, "the victim's replacement", fate(c, "replacement"), "2 Insufficient cpu")
}

func TestPreemptionSparesBudgets(t *testing.T) {
	c := twoNodes(t)
	plantest.Put[*policyv1.PodDisruptionBudget](c, "web", `spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}`)
	c.Pod("guarded", "n1", plantest.Requests("cpu: 4"), web)
	c.Pod("plain", "n2", plantest.Requests("cpu: 4"), `spec: {priority: 50}`)
	c.Pod("urgent", "", plantest.Requests("cpu: 4"), important)
	c.Settle()
	plantest.Expect(t, "pods", plantest.Names[*corev1.Pod](c), []string{"guarded", "urgent"})
}

func TestEveryPodOfACrowdHearsWhy(t *testing.T) {
	c := twoNodes(t)
	for i := range maxRefusalsPerPass + 1 {
		c.Pod(fmt.Sprint("p", i), "", plantest.Requests("cpu: 5"))
	}
	c.Settle()
	said := c.Said("FailedScheduling")
	plantest.Expect(t, "events", len(said), maxRefusalsPerPass+1)
	plantest.Expect(t, "message", said[0],
		"0/2 nodes are available: 2 Insufficient cpu. preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling.")
}

func TestSleepsWhileNothingIsPending(t *testing.T) {
	c := twoNodes(t)
	c.Pod("web", "")
	c.Settle()
	plantest.Put[*corev1.Pod](c, "web", plantest.Running)
	c.Node("n3")
	plantest.Expect(t, "woken", c.Step(), false)
}

func TestAPodThatNamesTheWrongNodeFails(t *testing.T) {
	const inA = `spec: {nodeSelector: {zone: a}}`
	c := plantest.New(t, Controller(), MisplacedController())
	c.Node("n1", `metadata: {labels: {zone: a}}`)
	c.Pod("scheduled", "", inA)
	c.Settle()
	plantest.Put[*corev1.Node](c, "n1", `metadata: {labels: {zone: b}}`)
	c.Pod("misplaced", "n1", inA)
	c.Node("n2", `spec: {taints: [{key: repair, effect: NoExecute}]}`)
	c.Pod("intolerant", "n2")
	c.Settle()
	plantest.Expect(t, "reason on a tainted node", plantest.Get[*corev1.Pod](c, "intolerant").Status.Reason, "TaintToleration")
	plantest.Expect(t, "reason", plantest.Get[*corev1.Pod](c, "misplaced").Status.Reason, "NodeAffinity")
	plantest.Expect(t, "a pod that was there before the label changed", plantest.Get[*corev1.Pod](c, "scheduled").Status.Phase, corev1.PodPending)
}
