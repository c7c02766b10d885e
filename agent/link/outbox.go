package link

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/internal/wakeup"
	"coracle/proto"
)

// maxUnsentEvents bounds what piles up while the server is away. The oldest go first.
const maxUnsentEvents = 1000

// outbox keeps the latest word on each thing, so that a new connection can be told it all.
type outbox struct {
	filled  wakeup.Signal
	applied atomic.Uint64 // the last sequence that was told

	mu      sync.Mutex
	node    []byte
	pods    map[types.UID]*proto.PodReport
	changed map[types.UID]*proto.PodReport
	unsent  *proto.Report // all but the pods
}

func newOutbox() *outbox {
	return &outbox{filled: wakeup.New(), pods: map[types.UID]*proto.PodReport{}, changed: map[types.UID]*proto.PodReport{}, unsent: &proto.Report{}}
}

func (o *outbox) post(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	o.filled.Raise()
}

// ReportNode replaces the node's account of itself.
func (o *outbox) ReportNode(node *corev1.Node) {
	encoded := proto.Encode(node)
	o.post(func() { o.node, o.unsent.Node = encoded, encoded })
}

// ReportStatus implements assignment.Cluster.
func (o *outbox) ReportStatus(pod *corev1.Pod, status *corev1.PodStatus) {
	report := &proto.PodReport{Pod: refTo(pod), Status: proto.Encode(status)}
	o.post(func() { o.pods[pod.UID], o.changed[pod.UID] = report, report })
}

// ReportAddress tells a pod's new address ahead of its status.
func (o *outbox) ReportAddress(pod *corev1.Pod, ip netip.Addr) {
	o.post(func() {
		o.unsent.Addresses = append(o.unsent.Addresses, &proto.PodAddress{Pod: refTo(pod), Ip: ip.String()})
	})
}

// ReportGone implements assignment.Cluster.
func (o *outbox) ReportGone(pod *corev1.Pod) {
	o.post(func() {
		report := &proto.PodReport{Pod: refTo(pod), Status: o.pods[pod.UID].GetStatus(), Gone: true}
		o.pods[pod.UID], o.changed[pod.UID] = report, report
	})
}

// Event implements assignment.Cluster.
func (o *outbox) Event(pod *corev1.Pod, fieldPath, eventType, reason, message string) {
	// A message can quote a container's output, and protobuf refuses a string that is not UTF-8.
	event := &proto.Event{Pod: refTo(pod), FieldPath: fieldPath, Type: eventType, Reason: reason, Message: strings.ToValidUTF8(message, "\ufffd")}
	o.post(func() {
		o.unsent.Events = append(o.unsent.Events[max(0, len(o.unsent.Events)+1-maxUnsentEvents):], event)
	})
}

// ReportImport tells how an archive's import went.
func (o *outbox) ReportImport(result *proto.ImportResult) {
	result.Error = strings.ToValidUTF8(result.GetError(), "\ufffd")
	o.post(func() { o.unsent.Imports = append(o.unsent.Imports, result) })
}

// ReportVolumeRemoved tells that a discarded volume's folder is gone.
func (o *outbox) ReportVolumeRemoved(name string) {
	o.post(func() { o.unsent.RemovedVolumes = append(o.unsent.RemovedVolumes, name) })
}

// ReportApplied tells that routing and DNS have taken in the updates up to this one.
func (o *outbox) ReportApplied(sequence uint64) {
	if o.applied.Swap(sequence) != sequence {
		o.post(func() { o.unsent.Applied = sequence })
	}
}

// ReportUsage replaces any usage that has not been sent.
func (o *outbox) ReportUsage(usage *proto.Usage) { o.post(func() { o.unsent.Usage = usage }) }

// take empties the outbox. With everything, it repeats the standing reports too.
func (o *outbox) take(everything bool, assigned func(types.UID) bool) *proto.Report {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.pods, func(uid types.UID, _ *proto.PodReport) bool { return !assigned(uid) })
	report, pods := o.unsent, o.changed
	if everything {
		report.Node, report.Applied, pods = o.node, 0, o.pods
	}
	report.Pods = slices.Collect(maps.Values(pods))
	o.unsent = &proto.Report{}
	clear(o.changed)
	return report
}

func (l *Link) sendReports(ctx context.Context, stream proto.Gateway_SyncClient) error {
	for first := true; ; first = false {
		if stream.Send(l.take(first, l.holdsPod)) != nil {
			return nil // the receiving side gives the cause
		}
		select {
		case <-l.filled:
		case <-ctx.Done():
			return nil
		}
	}
}

func refTo(pod *corev1.Pod) *proto.PodRef {
	return &proto.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: string(pod.UID)}
}
