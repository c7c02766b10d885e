package main

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/link"
	"coracle/agent/nodestatus"
	"coracle/internal/listeners"
	"coracle/internal/must"
	"coracle/proto"
)

// A fleet's agents have the real link to the server, and run their pods only in name.
type fleet struct {
	agents  []*agent
	running sync.WaitGroup
	// ready counts the peers that the first agent is told are ready, and alarms the times
	// that it is told that a live one no longer is.
	ready, alarms atomic.Int64
	// tables counts the whole tables that agents have been sent.
	tables atomic.Int64
	dead   sync.Map // of node names
	// marked receives a value when an agent hears of a change to a pod's mark.
	marked chan struct{}
}

type agent struct {
	*link.Link
	*fleet
	name string
	stop func()
	pods map[types.UID]*corev1.Pod
	last netip.Addr // of its pods
}

const mark = "mark"

func (f *fleet) add(ctx context.Context, c *cluster) {
	n := len(f.agents)
	a := &agent{fleet: f, name: fmt.Sprintf("node%04d", n), pods: map[types.UID]*corev1.Pod{}}
	f.agents = append(f.agents, a)
	dir := filepath.Join(c.dir, a.name)
	must.Do(os.Mkdir(dir, 0o700))
	a.Link = link.New(link.Config{
		Node: a.name, Server: net.JoinHostPort(address(0), fmt.Sprint(proto.GatewayPort)), TokenFile: c.file(0, "join-token"), DataDir: dir, Fence: takeOrders,
	}, slog.New(slog.DiscardHandler))
	node := must.Get(nodestatus.Describe(nodestatus.Facts{Name: a.name, Address: netip.AddrFrom4([4]byte{172, 16, byte(n / 250), byte(1 + n%250)}), DataDir: dir}))
	nodestatus.NewReporter(node, a.ReportNode).Ready()
	ctx, a.stop = context.WithCancel(ctx)
	f.running.Go(func() {
		if err := a.Run(ctx, refuseConnection); ctx.Err() == nil {
			must.Do(err)
		}
	})
	f.running.Go(func() { a.work(ctx, n == 0) })
}

func (a *agent) kill() {
	a.dead.Store(a.name, true)
	a.stop()
}

// refuseConnection answers a session as a node does whose pod listens on its Service's port alone.
func refuseConnection(_ context.Context, _ *proto.SessionRequest, stream proto.Gateway_SessionClient) error {
	refusal := listeners.Describe([]netip.AddrPort{netip.AddrPortFrom(netip.IPv4Unspecified(), 80)})
	return stream.Send(&proto.Output{Frame: &proto.Output_Result{Result: &proto.Result{Error: refusal}}})
}

func takeOrders(ctx context.Context, conn grpc.ClientConnInterface) error {
	stream, err := proto.NewFenceClient(conn).Hold(ctx)
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}

func (a *agent) work(ctx context.Context, observer bool) {
	const usageWindow = 5 * time.Second
	ready, usage := map[string]bool{}, time.NewTimer(rand.N(usageWindow))
	for {
		select {
		case <-a.RoutesChanged:
			routes, sequence := a.TakeRoutes()
			if routes.Full {
				a.tables.Add(1)
			}
			if a.ReportApplied(sequence); observer {
				a.observe(ready, routes.Peers)
			}
		case <-a.PodsChanged:
			a.runPods()
		case <-usage.C:
			usage.Reset(usageWindow)
			a.reportUsage(usageWindow)
		case <-ctx.Done():
			return
		}
	}
}

func (f *fleet) observe(ready map[string]bool, peers map[string]*proto.Peer) {
	for _, peer := range peers {
		_, dead := f.dead.Load(peer.GetName())
		if peer.GetReady() {
			ready[peer.GetName()] = true
		} else if ready[peer.GetName()] {
			if delete(ready, peer.GetName()); !dead {
				f.alarms.Add(1)
			}
		}
	}
	f.ready.Store(int64(len(ready)))
}

func (a *agent) runPods() {
	known := a.pods
	a.pods = map[types.UID]*corev1.Pod{}
	for uid, assigned := range a.Assignments() {
		pod, old := assigned.Pod, known[uid]
		switch a.pods[uid] = pod; {
		case pod == old:
		case pod.DeletionTimestamp != nil:
			a.ReportGone(pod)
		case old == nil:
			a.ReportStatus(pod, a.started(pod))
			for _, reason := range []string{"Pulled", "Created", "Started"} {
				a.Event(pod, "spec.containers{main}", corev1.EventTypeNormal, reason, reason+" container main")
			}
		case old.Labels[mark] != pod.Labels[mark]:
			a.marked <- struct{}{}
		}
	}
}

func (a *agent) started(pod *corev1.Pod) *corev1.PodStatus {
	own := netip.MustParsePrefix(a.Settings().GetPodRange())
	if a.last = a.last.Next(); !own.Contains(a.last) {
		a.last = own.Addr().Next().Next()
	}
	now := metav1.Now()
	status := &corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now, PodIP: a.last.String(), PodIPs: []corev1.PodIP{{IP: a.last.String()}}}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, ContainerID: "containerd://" + string(pod.UID), Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return status
}

func (a *agent) reportUsage(window time.Duration) {
	used := &proto.Consumption{CpuNanocores: 1e6, WorkingSetBytes: 4 << 20}
	usage := &proto.Usage{WindowMs: window.Milliseconds(), Node: used}
	for uid, pod := range a.pods {
		ref := &proto.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: string(uid)}
		usage.Containers = append(usage.Containers, &proto.ContainerUsage{Pod: ref, Container: "main", Consumption: used})
	}
	a.ReportUsage(usage)
}
