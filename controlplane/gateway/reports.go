package gateway

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/controlplane/gateway/table"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
	"coracle/internal/localvolume"
	"coracle/proto"
)

func (c *connection) receive(ctx context.Context, stream proto.Gateway_SyncServer, report *proto.Report) error {
	for {
		if err := c.take(report); err != nil {
			return fmt.Errorf("read the report of node %q: %w", c.node, err)
		}
		c.routes.applied(report.GetApplied())
		for _, volume := range report.GetRemovedVolumes() {
			if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.releaseVolume(ctx, volume) }); err != nil {
				c.Log.Warn("volume not released", "volume", volume, "cause", err)
			}
		}
		var err error
		if report, err = stream.Recv(); err != nil {
			return err
		}
	}
}

func (c *connection) take(report *proto.Report) error {
	c.reporting.Lock()
	defer c.reporting.Unlock()
	if c.closed {
		return nil
	}
	defer c.flush()
	for _, told := range report.GetAddresses() {
		if c.podOn(c.node, told.GetPod()) != nil {
			c.put(&reports.Address{ObjectMeta: metav1.ObjectMeta{Name: told.GetPod().GetUid()}, IP: told.GetIp()}, told.GetPod())
		}
	}
	// Pods come before the node, so that a node that returns is never Ready with stale pods.
	for _, told := range report.GetPods() {
		if c.podOn(c.node, told.GetPod()) == nil {
			continue
		}
		pod := &reports.PodReport{ObjectMeta: metav1.ObjectMeta{Name: told.GetPod().GetUid()}, Gone: told.GetGone()}
		if err := pod.Status.Unmarshal(told.GetStatus()); err != nil {
			return err
		}
		c.put(pod, told.GetPod())
	}
	if len(report.GetNode()) > 0 {
		var node corev1.Node
		if err := node.Unmarshal(report.GetNode()); err != nil {
			return err
		}
		c.put(&reports.NodeReport{ObjectMeta: metav1.ObjectMeta{Name: c.node}, Status: node.Status}, nil)
	}
	for _, event := range report.GetEvents() {
		c.recordEvent(event)
	}
	for _, result := range report.GetImports() {
		if waiter := c.imports[result.GetNumber()]; waiter != nil {
			waiter <- result
			delete(c.imports, result.GetNumber())
		}
	}
	if usage := report.GetUsage(); usage != nil {
		c.takeUsage(usage)
	}
	return nil
}

func (c *connection) put(object view.Object, about *proto.PodRef) {
	c.reported[view.KeyOf(object)] = about
	c.unflushed = append(c.unflushed, view.Change{Key: view.KeyOf(object), Object: object})
}

func (c *connection) flush() {
	if len(c.unflushed) > 0 {
		c.View.Apply(0, c.unflushed...)
		c.unflushed = nil
	}
}

func (c *connection) recordEvent(event *proto.Event) {
	if pod := c.podOn(c.node, event.GetPod()); pod != nil {
		c.Events.Record(corev1.EventSource{Component: manager, Host: c.node}, &corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, FieldPath: event.GetFieldPath(),
		}, event.GetType(), event.GetReason(), event.GetMessage())
	}
}

func (c *connection) takeUsage(usage *proto.Usage) {
	now, window := metav1.Now(), metav1.Duration{Duration: time.Duration(usage.GetWindowMs()) * time.Millisecond}
	metaOf := func(object metav1.Object) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), Labels: object.GetLabels(), CreationTimestamp: now}
	}
	if node := view.Lookup[*corev1.Node](c.View, "", c.node); node != nil {
		c.put(&metrics.NodeMetrics{ObjectMeta: metaOf(node), Timestamp: now, Window: window, Usage: resources(usage.GetNode())}, nil)
	}
	byPod := map[string][]*proto.ContainerUsage{}
	for _, container := range usage.GetContainers() {
		byPod[container.GetPod().GetUid()] = append(byPod[container.GetPod().GetUid()], container)
	}
	for _, containers := range byPod {
		pod := c.podOn(c.node, containers[0].GetPod())
		if pod == nil {
			continue
		}
		measured := &metrics.PodMetrics{ObjectMeta: metaOf(pod), Timestamp: now, Window: window}
		for _, container := range containers {
			measured.Containers = append(measured.Containers, metrics.ContainerMetrics{Name: container.GetContainer(), Usage: resources(container.GetConsumption())})
		}
		c.put(measured, containers[0].GetPod())
	}
	kind := view.KindOf[*metrics.PodMetrics]()
	c.withdraw(func(key view.Key, about *proto.PodRef) bool { return key.Kind == kind && byPod[about.GetUid()] == nil })
}

func resources(used *proto.Consumption) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(used.GetCpuNanocores(), resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(used.GetWorkingSetBytes(), resource.BinarySI),
	}
}

// pruneReports forgets the pods that have left the node, if these changes removed any row.
func (c *connection) pruneReports(changes []*proto.Entry) {
	if !slices.ContainsFunc(changes, func(entry *proto.Entry) bool { return entry.GetValue() == nil }) {
		return
	}
	c.reporting.Lock()
	defer c.reporting.Unlock()
	c.withdraw(func(_ view.Key, about *proto.PodRef) bool { return about != nil && c.podOn(c.node, about) == nil })
}

func (c *connection) withdrawReports() {
	c.reporting.Lock()
	defer c.reporting.Unlock()
	c.closed = true
	c.withdraw(func(view.Key, *proto.PodRef) bool { return true })
}

func (c *connection) withdraw(stale func(key view.Key, about *proto.PodRef) bool) {
	for key, about := range c.reported {
		if stale(key, about) {
			c.unflushed = append(c.unflushed, view.Change{Key: key})
			delete(c.reported, key)
		}
	}
	c.flush()
}

// releaseVolume lets a deleted volume go, now that its folder is gone.
func (c *connection) releaseVolume(ctx context.Context, name string) error {
	volume := view.Lookup[*corev1.PersistentVolume](c.View, "", name).DeepCopy()
	if volume == nil || !table.Discarded(volume, c.node) {
		return nil
	}
	volume.Finalizers = slices.DeleteFunc(volume.Finalizers, func(finalizer string) bool { return finalizer == localvolume.Finalizer })
	_, err := c.Writer.Write(ctx, manager, plan.Write{Verb: plan.Update, Object: volume})
	return err
}
