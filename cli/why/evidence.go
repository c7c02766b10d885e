package why

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/cli/why/diagnosis"
	"coracle/internal/listeners"
)

const (
	// nodeTimeout bounds each round of questions to nodes, one of which may just have died.
	nodeTimeout = time.Second
	logLines    = 5
	logBytes    = 64 << 10
)

func (c *Cluster) warnings(ctx context.Context, namespace string) ([]corev1.Event, error) {
	list, err := c.client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// listen learns the pods' open ports from a connection that is refused, so that no program sees a request.
func (c *Cluster) listen(ctx context.Context, cluster *diagnosis.Cluster, pods []*corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	open, known := make([][]netip.AddrPort, len(pods)), make([]bool, len(pods))
	inParallel(len(pods), func(i int) {
		reply, _ := c.client.CoreV1().RESTClient().Get().Namespace(pods[i].Namespace).Resource("pods").Name(pods[i].Name+":1").
			SubResource("proxy").SetHeader("Accept", "application/json").MaxRetries(0).DoRaw(ctx) // the refusal is the answer
		open[i], known[i] = listeners.Parse(string(reply))
	})
	cluster.Listeners = map[types.UID][]netip.AddrPort{}
	for i, pod := range pods {
		if known[i] {
			cluster.Listeners[pod.UID] = open[i]
		}
	}
}

// addLogs gives each finding that wants them its container's last lines.
func (c *Cluster) addLogs(ctx context.Context, findings []diagnosis.Finding) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	inParallel(len(findings), func(i int) {
		f := &findings[i]
		if f.Log == nil {
			return
		}
		text, err := c.client.CoreV1().Pods(f.Log.Pod.Namespace).GetLogs(f.Log.Pod.Name, &corev1.PodLogOptions{
			Container: f.Log.Container, Previous: f.Log.Previous, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes)),
		}).DoRaw(ctx)
		lines := []string{"the log of " + f.Log.Pod.Name + " ends:"}
		if err != nil {
			lines = []string{"its log cannot be read: " + err.Error()}
		} else if len(text) == 0 {
			lines = []string{"its log is empty"}
		} else {
			for line := range strings.Lines(string(text)) {
				lines = append(lines, "| "+strings.TrimRight(line, "\r\n"))
			}
		}
		f.Details = slices.Concat(f.Details, lines)
	})
}
