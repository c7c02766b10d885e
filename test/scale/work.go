package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"coracle/internal/must"
)

// There is a Deployment for each node, and a Service for every tenth Deployment.
const (
	deploymentsPerService = 10
	namespace             = metav1.NamespaceDefault
)

type run struct {
	cluster
	fleet
	nodes   int
	figures []figure
	// whole counts the Deployments that have all their replicas available.
	whole atomic.Int64
}

func measure(ctx context.Context, nodes int) []figure {
	r := &run{nodes: nodes, fleet: fleet{marked: make(chan struct{}, 1)}}
	defer r.stop()
	ctx, stop := context.WithCancel(ctx)
	defer r.running.Wait()
	defer stop()
	r.start(ctx)
	r.running.Go(func() { r.showProgress(ctx) })
	r.note("nodes", float64(nodes))
	r.note("pods", float64(nodes*int(*replicas)))
	r.phase("join", func() { r.join(ctx) })
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	r.phase("start", func() {
		defer profileAgents(fmt.Sprint(nodes, "-agents.cpu"))()
		r.deploy(watching)
	})
	if *inspect {
		r.timeDashboard(ctx)
		r.timeWhy(ctx)
		return r.figures
	}
	r.rest(ctx)
	r.changeOnePod(ctx)
	r.phase("loss", func() { r.loseATenth(ctx) })
	stopWatching()
	_, memory := r.usage()
	r.note("servers' highest memory, MiB", memory)
	r.note("false alarms", float64(r.alarms.Swap(0)))
	r.loseTheServer(ctx)
	return r.figures
}

func (r *run) showProgress(ctx context.Context) {
	const seconds = 5
	for elapsed := seconds; ; elapsed += seconds {
		next := time.After(seconds * time.Second)
		r.profile(ctx, fmt.Sprintf("%d-%ds.cpu", r.nodes, elapsed), fmt.Sprint("profile?seconds=", seconds))
		select {
		case <-next:
			log.Printf("  %d nodes ready, %d Deployments whole, %d false alarms", r.ready.Load(), r.whole.Load(), r.alarms.Load())
		case <-ctx.Done():
			return
		}
	}
}

// profileAgents profiles this program, which takes its share of the servers' cores.
func profileAgents(name string) (stop func()) {
	if *profiles == "" {
		return func() {}
	}
	file := must.Get(os.Create(filepath.Join(*profiles, name)))
	must.Do(pprof.StartCPUProfile(file))
	return func() {
		pprof.StopCPUProfile()
		must.Do(file.Close())
	}
}

func (r *run) note(name string, value float64) {
	log.Printf("%s: %.4g", name, value)
	r.figures = append(r.figures, figure{name, value})
}

func (r *run) phase(name string, work func()) {
	before, _ := r.usage()
	began := time.Now()
	work()
	after, _ := r.usage()
	r.note(name+", s", time.Since(began).Seconds())
	r.note(name+", servers' CPU s", after-before)
}

func (r *run) join(ctx context.Context) {
	for len(r.agents) < r.nodes {
		r.add(ctx, &r.cluster)
	}
	until(ctx, "every node", func() bool { return int(r.ready.Load()) == r.nodes })
}

func template(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Name: app, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "nginx:1.27"}}},
	}
}

func (r *run) deploy(ctx context.Context) {
	factory := informers.NewSharedInformerFactory(r.Clientset, 0)
	must.Get(factory.Apps().V1().Deployments().Informer().AddEventHandler(cache.FilteringResourceEventHandler{
		FilterFunc: func(object any) bool { return object.(*appsv1.Deployment).Status.AvailableReplicas == *replicas },
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: func(any) { r.whole.Add(1) }, DeleteFunc: func(any) { r.whole.Add(-1) }},
	}))
	factory.Start(ctx.Done())
	for n := range r.nodes {
		pods := template(fmt.Sprint("app", n))
		must.Get(r.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: pods.ObjectMeta, Spec: appsv1.DeploymentSpec{
			Replicas: replicas, Selector: metav1.SetAsLabelSelector(pods.Labels), Template: pods,
		}}, metav1.CreateOptions{}))
		if n%deploymentsPerService == 0 {
			must.Get(r.CoreV1().Services(namespace).Create(ctx, &corev1.Service{ObjectMeta: pods.ObjectMeta, Spec: corev1.ServiceSpec{
				Selector: pods.Labels, Ports: []corev1.ServicePort{{Port: 80}},
			}}, metav1.CreateOptions{}))
		}
	}
	until(ctx, "every Deployment", func() bool { return int(r.whole.Load()) == r.nodes })
}

func (r *run) rest(ctx context.Context) {
	const window = 5 * time.Second
	time.Sleep(window)
	before, _ := r.usage()
	time.Sleep(window)
	after, _ := r.usage()
	r.note("at rest, % of a core", (after-before)/window.Seconds()*100)
	r.profile(ctx, fmt.Sprint(r.nodes, ".heap"), "heap")
}

// changeOnePod times pods that are in no Service: from their creation until they run,
// and from a change of a label until their node has it.
func (r *run) changeOnePod(ctx context.Context) {
	pods := r.CoreV1().Pods(namespace)
	var starts, changes []float64
	for n := range 51 {
		lone, began := template(fmt.Sprint("lone", n)), time.Now()
		made := must.Get(pods.Create(ctx, &corev1.Pod{ObjectMeta: lone.ObjectMeta, Spec: lone.Spec}, metav1.CreateOptions{}))
		watch := must.Get(pods.Watch(ctx, metav1.SingleObject(made.ObjectMeta)))
		for event := range watch.ResultChan() {
			if event.Object.(*corev1.Pod).Status.Phase == corev1.PodRunning {
				break
			}
		}
		starts = append(starts, millisecondsSince(began))
		watch.Stop()
		began = time.Now()
		must.Get(pods.Patch(ctx, lone.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"set"}}}`, mark), metav1.PatchOptions{}))
		<-r.marked
		changes = append(changes, millisecondsSince(began))
		time.Sleep(50 * time.Millisecond)
	}
	r.note("one pod started, ms", percentile(starts, 0.5))
	r.note("one pod changed, ms", percentile(changes, 0.5))
}

func (r *run) loseATenth(ctx context.Context) {
	live := r.nodes
	for n := 5; n < r.nodes; n += 10 {
		r.agents[n].kill()
		live--
	}
	until(ctx, "the loss to show", func() bool { return int(r.ready.Load()) <= live && int(r.whole.Load()) < r.nodes })
	until(ctx, "every pod's replacement", func() bool {
		return int(r.whole.Load()) == r.nodes && r.allLostAreKnown(ctx, r.nodes-live)
	})
}

// allLostAreKnown keeps a moment between two nodes' losses from passing for the end.
func (r *run) allLostAreKnown(ctx context.Context, lost int) bool {
	for _, node := range must.Get(r.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items {
		if len(node.Spec.Taints) > 0 {
			lost--
		}
	}
	return lost <= 0 && int(r.whole.Load()) == r.nodes
}

// loseTheServer kills the active server. A lone one is started again at once, and another after its successor has every node.
func (r *run) loseTheServer(ctx context.Context) {
	live, began := int64(r.nodes-r.nodes/10), time.Now()
	r.tables.Store(0)
	_, _ = r.servers[0].Process.Kill(), r.servers[0].Wait()
	if *serverCount == 1 {
		r.launch(ctx, 0)
	}
	until(ctx, "every node's return", func() bool { return r.tables.Load() >= live })
	r.note("server killed, until every node is back, s", time.Since(began).Seconds())
	if *serverCount > 1 {
		r.launch(ctx, 0)
	}
	time.Sleep(10 * time.Second) // for late alarms
	r.note("false alarms after that", float64(r.alarms.Load()))
}
