package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/internal/must"
)

// The cases here time the control plane alone.

func (c *cluster) createConfigMaps(app string, count int) {
	inParallel(0, count, func(n int) {
		must.Get(c.CoreV1().ConfigMaps(namespace).Create(background, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, n), Labels: labels(app)}, Data: map[string]string{"key": strings.Repeat("x", 1024)},
		}, metav1.CreateOptions{}))
	})
}

func api(c *cluster) []figure {
	const app, count = "load", 3000
	maps := c.CoreV1().ConfigMaps(namespace)
	return []figure{
		{"3,000 creates, s", seconds(func() { c.createConfigMaps(app, count) })},
		{"a list of them, s", typical(11, func() { expect("objects listed", len(must.Get(maps.List(background, labelled(app))).Items), count) })},
	}
}

func watchers(c *cluster) []figure {
	const app, clients, changes = "watched", 200, 500
	pods, spec := c.CoreV1().Pods(namespace), probed(app).Spec
	spec.SchedulerName = "none"
	made := must.Get(pods.Create(background, &corev1.Pod{ObjectMeta: named(app), Spec: spec}, metav1.CreateOptions{}))
	defer c.remove(pods, app)
	var told sync.WaitGroup
	for range clients {
		stream := must.Get(c.CoreV1().RESTClient().Get().Namespace(namespace).Resource("pods").SetHeader("Accept", "application/json").
			Param("watch", "1").Param("labelSelector", "app="+app).Param("resourceVersion", made.ResourceVersion).Stream(background))
		told.Go(func() {
			defer stream.Close()
			lines, seen := bufio.NewScanner(stream), 0
			for seen < changes && lines.Scan() {
				seen++
			}
			expect("changes seen", seen, changes)
		})
	}
	return []figure{{"500 changes to 200 watchers, s", seconds(func() {
		for n := range changes {
			must.Get(pods.Patch(background, app, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"change":"%d"}}}`, n), metav1.PatchOptions{}))
		}
		told.Wait()
	})}}
}

// schedule uses nodes that have no agent.
func schedule(c *cluster) []figure {
	const app, replicas = "many", 2000
	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"), corev1.ResourcePods: resource.MustParse("110")}
	for n := range 100 {
		must.Get(c.CoreV1().Nodes().Create(background, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("empty", n), Labels: labels(app)}, Status: corev1.NodeStatus{Capacity: room, Allocatable: room},
		}, metav1.CreateOptions{}))
	}
	pods := template(app)
	pods.Spec.NodeSelector, pods.Spec.Tolerations = labels(app), []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return []figure{{"2,000 pods made and bound, s", seconds(func() {
		must.Get(c.AppsV1().Deployments(namespace).Create(background, &appsv1.Deployment{ObjectMeta: named(app), Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)), Selector: metav1.SetAsLabelSelector(labels(app)), Template: pods,
		}}, metav1.CreateOptions{}))
		c.untilPods(app, func(found []*corev1.Pod) bool {
			bound := 0
			for _, pod := range found {
				bound += min(len(pod.Spec.NodeName), 1)
			}
			return bound == replicas
		})
	})}}
}

// restart kills the store and the API, and waits until they serve an old object and take a new one.
func restart(c *cluster) []figure {
	const app, count = "kept", 50_000
	c.createConfigMaps(app, count)
	command(*driver, "stop-server")
	return []figure{{"restart with 50,000 objects, s", seconds(func() {
		command(*driver, "start-server")
		// New connections, because the old ones only hang.
		maps := connect().CoreV1().ConfigMaps(namespace)
		ctx, cancel := context.WithTimeout(background, patience)
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if _, err := maps.Patch(ctx, fmt.Sprint(app, count-1), types.MergePatchType, []byte(`{"data":{"key":"y"}}`), metav1.PatchOptions{}); err == nil {
				return
			}
		}
		must.Do(ctx.Err())
	})}}
}
