package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"coracle/internal/must"
)

const (
	namespace = "default"
	patience  = 2 * time.Minute
)

var background = context.Background()

type cluster struct {
	*kubernetes.Clientset
	scratch string
}

func connect() *cluster {
	config := must.Get(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.QPS = -1
	c := &cluster{kubernetes.NewForConfigOrDie(config), must.Get(os.MkdirTemp("", "bench"))}
	// Neither system may gain from caches that the other filled.
	must.Do(os.Setenv("HOME", c.scratch))
	return c
}

type watchable interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// until watches the objects labelled app, which are in list at first, until done holds for them.
func until[T metav1.Object](client watchable, list runtime.Object, app string, done func([]T) bool) {
	if !within(client, list, app, done) {
		must.Do(fmt.Errorf("gave up waiting for %s after %s", app, patience))
	}
}

// within is until, but reports whether done held in time.
func within[T metav1.Object](client watchable, list runtime.Object, app string, done func([]T) bool) bool {
	objects := map[string]T{}
	must.Do(meta.EachListItem(list, func(item runtime.Object) error {
		objects[item.(T).GetName()] = item.(T)
		return nil
	}))
	ctx, cancel := context.WithTimeout(background, patience)
	defer cancel()
	options := labelled(app)
	options.ResourceVersion = must.Get(meta.ListAccessor(list)).GetResourceVersion()
	var changes <-chan watch.Event
	for !done(slices.Collect(maps.Values(objects))) {
		if changes == nil {
			changes = must.Get(client.Watch(ctx, options)).ResultChan()
		}
		change, open := <-changes
		if ctx.Err() != nil {
			return false
		}
		if !open {
			changes = nil // a server may end a watch early
			continue
		}
		object, ok := change.Object.(T)
		if !ok {
			must.Do(fmt.Errorf("waiting for %s: %v", app, change.Object))
		}
		objects[object.GetName()], options.ResourceVersion = object, object.GetResourceVersion()
		if change.Type == watch.Deleted {
			delete(objects, object.GetName())
		}
	}
	return true
}

func labelled(app string) metav1.ListOptions { return metav1.ListOptions{LabelSelector: "app=" + app} }

// untilPods returns the pods for which done held.
func (c *cluster) untilPods(app string, done func([]*corev1.Pod) bool) (last []*corev1.Pod) {
	pods := c.CoreV1().Pods(namespace)
	until(pods, must.Get(pods.List(background, labelled(app))), app, func(found []*corev1.Pod) bool {
		last = found
		return done(found)
	})
	return last
}

// untilServing waits for count pods to be Ready, and for each to prove it.
func (c *cluster) untilServing(app string, count int) {
	for _, pod := range c.untilPods(app, func(pods []*corev1.Pod) bool { return len(ready(pods)) == count }) {
		untilAnswers(net.JoinHostPort(pod.Status.PodIP, "80"))
	}
}

type deletable interface {
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// remove deletes an object, and waits for its pods to go.
func (c *cluster) remove(client deletable, app string) {
	must.Do(client.Delete(background, app, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	c.untilPods(app, func(pods []*corev1.Pod) bool { return len(pods) == 0 })
}

func ready(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
}

func answers(address string, timeout time.Duration) bool {
	return bytes.Contains(replyOf(address, timeout), []byte(" 200 "))
}

// replyOf makes one HTTP request on a new connection, and returns the start of the reply.
func replyOf(address string, timeout time.Duration) []byte {
	conn, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return nil
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	_, _ = conn.Write([]byte("GET / HTTP/1.0\r\n\r\n"))
	reply := make([]byte, 4096)
	n, _ := conn.Read(reply)
	return reply[:n]
}

func untilAnswers(address string) {
	for deadline := time.Now().Add(20 * time.Second); !answers(address, 200*time.Millisecond); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			must.Do(fmt.Errorf("%s does not answer", address))
		}
	}
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// typical is the median time of several runs.
func typical(runs int, work func()) float64 {
	samples := make([]float64, runs)
	for i := range samples {
		samples[i] = seconds(work)
	}
	return median(samples)
}
