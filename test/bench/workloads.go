package main

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/internal/must"
)

func labels(app string) map[string]string { return map[string]string{"app": app} }

func named(app string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: app, Labels: labels(app)} }

func template(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels(app)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "nginx:1.27"}}},
	}
}

func probed(app string) corev1.PodTemplateSpec {
	pods := template(app)
	pods.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80)}}, PeriodSeconds: 1,
	}
	return pods
}

func (c *cluster) startPod(app string) {
	must.Get(c.CoreV1().Pods(namespace).Create(background, &corev1.Pod{ObjectMeta: named(app), Spec: template(app).Spec}, metav1.CreateOptions{}))
	c.untilServing(app, 1)
}

func (c *cluster) startDeployment(app string, replicas int32, template corev1.PodTemplateSpec) {
	must.Get(c.AppsV1().Deployments(namespace).Create(background, &appsv1.Deployment{ObjectMeta: named(app), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: metav1.SetAsLabelSelector(labels(app)), Template: template,
	}}, metav1.CreateOptions{}))
	c.untilServing(app, int(replicas))
}

func (c *cluster) startStatefulSet(meta metav1.ObjectMeta, replicas int32, template corev1.PodTemplateSpec) {
	must.Get(c.AppsV1().StatefulSets(namespace).Create(background, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: metav1.SetAsLabelSelector(meta.Labels), Template: template, ServiceName: meta.Name,
	}}, metav1.CreateOptions{}))
	c.untilServing(meta.Name, int(replicas))
}

func idle(*cluster) []figure { return atRest("idle", 20*time.Second, 30*time.Second) }

func pod(c *cluster) []figure {
	var starts, stops []float64
	for n := range 15 {
		time.Sleep(time.Duration(n*370%1000) * time.Millisecond) // out of step with any polling loop
		app := fmt.Sprint("pod", n)
		starts = append(starts, seconds(func() { c.startPod(app) }))
		time.Sleep(300 * time.Millisecond)
		stops = append(stops, seconds(func() { c.remove(c.CoreV1().Pods(namespace), app) }))
	}
	return []figure{{"pod Ready, s", median(starts)}, {"pod Ready, slowest, s", slices.Max(starts)}, {"pod deleted, s", median(stops)}}
}

func scale(c *cluster) []figure {
	figures := []figure{{"90 pods Ready, s", seconds(func() { c.startDeployment("scale", 90, template("scale")) })}}
	figures = append(figures, atRest("with 90 pods", 10*time.Second, 20*time.Second)...)
	return append(figures, figure{"90 pods deleted, s", seconds(func() { c.remove(c.AppsV1().Deployments(namespace), "scale") })})
}

func statefulSet(c *cluster) []figure {
	const app, replicas = "ordered", 10
	defer c.remove(c.AppsV1().StatefulSets(namespace), app)
	return []figure{{"10 ordered pods Ready, s", seconds(func() { c.startStatefulSet(named(app), replicas, template(app)) })}}
}

func job(c *cluster) []figure {
	const app = "batch"
	jobs, pods := c.BatchV1().Jobs(namespace), template(app)
	pods.Spec.RestartPolicy = corev1.RestartPolicyNever
	pods.Spec.Containers[0].Image, pods.Spec.Containers[0].Command = "busybox:1.35", []string{"true"}
	defer c.remove(jobs, app)
	return []figure{{"Job of 40 pods, 4 at a time, s", seconds(func() {
		must.Get(jobs.Create(background, &batchv1.Job{ObjectMeta: named(app), Spec: batchv1.JobSpec{
			Completions: new(int32(40)), Parallelism: new(int32(4)), Template: pods,
		}}, metav1.CreateOptions{}))
		until(jobs, must.Get(jobs.List(background, labelled(app))), app, func(found []*batchv1.Job) bool {
			return found[0].Status.CompletionTime != nil
		})
	})}}
}

func rollout(c *cluster) []figure {
	const app, replicas = "web", 12
	deployments := c.AppsV1().Deployments(namespace)
	c.startDeployment(app, replicas, probed(app))
	defer c.remove(deployments, app)
	stopTraffic := c.sendTraffic(app)
	var times []float64
	for _, image := range []string{"nginx:1.28", "nginx:1.27", "nginx:1.28"} {
		times = append(times, seconds(func() {
			patch := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":%q}]}}}}`, image)
			must.Get(deployments.Patch(background, app, types.StrategicMergePatchType, patch, metav1.PatchOptions{}))
			c.untilPods(app, func(pods []*corev1.Pod) bool {
				old := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image != image })
				return !old && len(ready(pods)) == replicas
			})
		}))
		time.Sleep(2 * time.Second)
	}
	sent, failures := stopTraffic()
	return []figure{{"rollout of 12 pods, s", median(times)}, {"rollout, % of requests failed", 100 * float64(len(failures)) / float64(sent)}}
}

// sendTraffic has four clients call the app through node1's NodePort, with a new connection each time.
func (c *cluster) sendTraffic(app string) (stop func() (sent int, failures []time.Time)) {
	services := c.CoreV1().Services(namespace)
	service := must.Get(services.Create(background, &corev1.Service{ObjectMeta: named(app), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort, Selector: labels(app), Ports: []corev1.ServicePort{{Port: 80}},
	}}, metav1.CreateOptions{}))
	addresses := must.Get(c.CoreV1().Nodes().Get(background, "node1", metav1.GetOptions{})).Status.Addresses
	internal := slices.IndexFunc(addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	address := net.JoinHostPort(addresses[internal].Address, fmt.Sprint(service.Spec.Ports[0].NodePort))
	untilAnswers(address)
	var (
		sent     [4]int
		failures [4][]time.Time
		stopped  atomic.Bool
		clients  sync.WaitGroup
	)
	for i := range sent {
		clients.Go(func() {
			for ; !stopped.Load(); time.Sleep(10 * time.Millisecond) {
				sent[i]++
				if began := time.Now(); !answers(address, 900*time.Millisecond) {
					failures[i] = append(failures[i], began)
				}
			}
		})
	}
	return func() (int, []time.Time) {
		stopped.Store(true)
		clients.Wait()
		must.Do(services.Delete(background, app, metav1.DeleteOptions{}))
		return sent[0] + sent[1] + sent[2] + sent[3], slices.Concat(failures[:]...)
	}
}
