package diagnosis

import (
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// clusterOf reads one object a line, as "API-VERSION KIND NAME FIELDS", where FIELDS continue the metadata.
func clusterOf(t *testing.T, lines string) *Cluster {
	t.Helper()
	cluster := &Cluster{Now: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		word := strings.SplitN(strings.TrimSpace(line), " ", 4)
		namespace := "shop"
		if word[1] == "Node" {
			namespace = `""`
		}
		manifest := "---\n{apiVersion: " + word[0] + ", kind: " + word[1] + ", metadata: {namespace: " + namespace + ", name: " + word[2] + ", uid: " + word[1] + word[2] + word[3] + "}"
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(manifest), nil, nil)
		if err != nil {
			t.Fatalf("%s: %v", manifest, err)
		}
		cluster.Objects = append(cluster.Objects, object.(Object))
	}
	return cluster
}

func TestCauses(t *testing.T) {
	const (
		up       = `conditions: [{type: Ready, status: "True"}]`
		web      = `v1 Pod web , labels: {app: web, tier: front}}, spec: {nodeName: a, restartPolicy: Always, containers: [{name: c}]}, status: {` + up
		pending  = `v1 Pod web }, spec: {containers: [{name: c}]}, status: {conditions: [{type: PodScheduled, status: "False", message: `
		restarts = web + `, containerStatuses: [{name: c, ready: true, restartCount: 4,` +
			` lastState: {terminated: {exitCode: 1, startedAt: "2030-01-01T11:50:00Z", finishedAt: "2030-01-01T11:50:20Z"}}, state: {running: {startedAt: `
		job = `batch/v1 Job %s , ownerReferences: [{uid: CronJobnight, controller: true}], creationTimestamp: `
	)
	jobs := func(older, newer string) string {
		return "batch/v1 CronJob night }\n" +
			strings.Replace(job, "%s", "one", 1) + `"2030-01-01T10:00:00Z"}, status: {conditions: [{status: "True", type: ` + older + "}]}\n" +
			strings.Replace(job, "%s", "two", 1) + `"2030-01-01T11:00:00Z"}, status: {conditions: [{status: "True", type: ` + newer + "}]}"
	}
	for name, c := range map[string]struct{ objects, want string }{
		"ready between crashes":     {restarts + `"2030-01-01T11:59:50Z"}}}]}`, "exited with code 1"},
		"recovered from crashes":    {restarts + `"2030-01-01T11:55:00Z"}}}]}`, ""},
		"a CronJob that failed":     {jobs("Complete", "Failed"), "edit cronjob/night"},
		"a CronJob that mended":     {jobs("Failed", "Complete"), ""},
		"another key":               {web + "}\nv1 Service s }, spec: {selector: {run: web}}", "set selector service/s app=web"},
		"one label too many":        {web + "}\nv1 Service s }, spec: {selector: {app: web, zone: north}}", "set selector service/s app=web"},
		"nothing near":              {web + "}\nv1 Service s }, spec: {selector: {app: database}}", "KEY=VALUE"},
		"loopback":                  {web + "}\nv1 Service s }, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 90, protocol: TCP}]}", "only on loopback"},
		"an undeclared open port":   {web + "}\nv1 Service s }, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 91, protocol: TCP}]}", ""},
		"scaled to nothing":         {"apps/v1 Deployment d }, spec: {replicas: 0, template: {metadata: {labels: {app: d}}}}\nv1 Service s }, spec: {selector: {app: d}}", "scale deployment/d --replicas=1"},
		"a cordoned node":           {"v1 Node a }, spec: {unschedulable: true}, status: {" + up + "}\n" + pending + `"1 node(s) were unschedulable"}]}`, "kubectl uncordon a"},
		"a taint":                   {"v1 Node a }, spec: {taints: [{key: gpu}]}, status: {" + up + "}\n" + pending + `"1 node(s) had untolerated taint {gpu: }"}]}`, "taint node a gpu-"},
		"a dead node, unseen":       {`v1 Pod web }, spec: {nodeName: a}, status: {conditions: [{type: Ready, status: "False", reason: NodeNotReady}]}`, "lab start a"},
		"a pod that just began":     {`v1 Pod web , creationTimestamp: "2030-01-01T11:59:58Z"}, spec: {nodeName: a}`, ""},
		"a pod that never began":    {`v1 Pod web , creationTimestamp: "2030-01-01T11:00:00Z"}, spec: {nodeName: a}`, "still preparing"},
		"a rollout that is overdue": {`apps/v1 Deployment d }, status: {conditions: [{type: Progressing, status: "False"}]}`, "passed its progress deadline"},
		"Recreate, behind a dead node": {"v1 Node a }\napps/v1 Deployment d }, spec: {strategy: {type: Recreate}}\n" +
			"apps/v1 ReplicaSet r , ownerReferences: [{uid: Deploymentd, controller: true}]}, spec: {replicas: 0}\n" +
			`v1 Pod p , ownerReferences: [{uid: ReplicaSetr, controller: true}], deletionTimestamp: "2030-01-01T11:00:00Z"}, spec: {nodeName: a}`, "Deployment/d"},
		"a claim in use": {`v1 Pod web }, spec: {nodeName: a, volumes: [{persistentVolumeClaim: {claimName: data}}]}, status: {` + up + "}\n" +
			`v1 PersistentVolumeClaim data , deletionTimestamp: "2030-01-01T11:00:00Z", finalizers: [kubernetes.io/pvc-protection]}`, "delete pod/web"},
	} {
		cluster := clusterOf(t, c.objects)
		cluster.Listeners = map[types.UID][]netip.AddrPort{"Podweb": {netip.MustParseAddrPort("127.0.0.1:90"), netip.MustParseAddrPort("[::]:91")}}
		found := Of(cluster, nil).Findings
		if c.want == "" && len(found) > 0 || c.want != "" && (len(found) != 1 || !strings.Contains(found[0].Cause+found[0].Fix+strings.Join(found[0].Others, " "), c.want)) {
			t.Errorf("%s: got %+v, want %q", name, found, c.want)
		}
	}
}

func TestAShellSplitsCommandsIntoTheirWords(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune("a=-/ '\"\\$`;&|*?~#!(){}<>\n\té")
	words := make([]string, 500)
	for i := range words {
		for range random.IntN(6) {
			words[i] += string(letters[random.IntN(len(letters))])
		}
	}
	command := exec.Command("sh", "-c", `printf '%s\0' `+shell(words...))
	command.Dir = t.TempDir()
	if got, err := command.Output(); err != nil || string(got) != strings.Join(words, "\x00")+"\x00" {
		t.Errorf("got %q, %v; want %q", got, err, words)
	}
}
