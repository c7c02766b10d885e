package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/must"
)

func onVictim(pod *corev1.Pod) bool { return pod.Spec.NodeName == "node3" }

// kill cuts node3's power under a Deployment with traffic, and a StatefulSet that asks for the fence.
func kill(c *cluster) []figure {
	const front, database = "front", "db"
	replicas := map[string]int32{front: 6, database: 3}
	fenced, spread := named(database), template(database)
	fenced.Annotations = map[string]string{"coracle/failover": "fence"}
	spread.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: metav1.SetAsLabelSelector(fenced.Labels),
	}}
	c.startStatefulSet(fenced, replicas[database], spread)
	c.startDeployment(front, replicas[front], probed(front))
	for app := range replicas {
		c.untilPods(app, func(pods []*corev1.Pod) bool { return slices.ContainsFunc(pods, onVictim) })
	}
	stopTraffic := c.sendTraffic(front)

	began := time.Now()
	command(*driver, "kill", "3")
	figures := make([]figure, 2)
	var waits sync.WaitGroup
	for i, w := range []struct{ kind, app string }{{"Deployment", front}, {"StatefulSet", database}} {
		waits.Go(func() {
			figures[i] = figure{fmt.Sprintf("node killed, %s whole, s", w.kind), never}
			pods := c.CoreV1().Pods(namespace)
			if within(pods, must.Get(pods.List(background, labelled(w.app))), w.app, func(found []*corev1.Pod) bool {
				return len(slices.DeleteFunc(ready(found), onVictim)) == int(replicas[w.app])
			}) {
				figures[i].Value = time.Since(began).Seconds()
			}
		})
	}
	waits.Wait()
	time.Sleep(3 * time.Second)
	_, failures := stopTraffic()
	lastFailure := slices.MaxFunc(append(failures, began), time.Time.Compare)
	return append(figures,
		figure{"node killed, traffic healed, s", lastFailure.Sub(began).Seconds()},
		figure{"node killed, requests failed", float64(len(failures))})
}
