package main

import (
	"fmt"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/internal/must"
)

// policies times pod starts with and without 500 NetworkPolicies, by turns. The Kubernetes peer only stores them.
func policies(c *cluster) []figure {
	const count, turns, podsPerTurn = 500, 3, 11
	client := c.NetworkingV1().NetworkPolicies(namespace)
	startPods := func() (times []float64) {
		time.Sleep(time.Second) // for the nodes to catch up
		for range podsPerTurn {
			times = append(times, seconds(func() { c.startPod("policed") }))
			c.remove(c.CoreV1().Pods(namespace), "policed")
		}
		return times
	}
	var without, with []float64
	for range turns {
		without = append(without, startPods()...)
		inParallel(0, count, func(n int) { must.Get(client.Create(background, numberedPolicy(n), metav1.CreateOptions{})) })
		with = append(with, startPods()...)
		must.Do(client.DeleteCollection(background, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	return []figure{{"pod Ready, no policy, ms", 1000 * median(without)}, {"pod Ready, 500 policies, ms", 1000 * median(with)}}
}

// numberedPolicy has peers and a port of its own. Every fifth selects all pods, and every tenth also has them as peers.
func numberedPolicy(n int) *networkingv1.NetworkPolicy {
	name := fmt.Sprint("policy", n)
	policy := &networkingv1.NetworkPolicy{ObjectMeta: named(name)}
	peer := metav1.SetAsLabelSelector(labels(name + "-peer"))
	if n%5 != 0 {
		policy.Spec.PodSelector.MatchLabels = labels(name)
	} else if n%10 == 0 {
		peer = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: name, Operator: metav1.LabelSelectorOpDoesNotExist}}}
	}
	peers, ports := []networkingv1.NetworkPolicyPeer{{PodSelector: peer}}, []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt(80 + n))}}
	policy.Spec.Egress = []networkingv1.NetworkPolicyEgressRule{{To: peers, Ports: ports}}
	if n == 0 {
		peers = nil // lets this program see the pod answer
	}
	policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: peers, Ports: ports}}
	return policy
}
