package main

import (
	"bytes"
	"fmt"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/must"
)

// endpointChange moves a Service from one pod to another, and waits until a pod on each node gets the other.
func endpointChange(c *cluster) (figures []figure) {
	const few, many = 10, 5000
	var stations []station
	for _, node := range must.Get(c.CoreV1().Nodes().List(background, metav1.ListOptions{})).Items {
		stations = append(stations, c.startStation("on-"+node.Name, node.Name))
	}
	nameOf := func(n int) string { return fmt.Sprint("crowd", n) }
	made := 0
	for _, count := range []int{few, many} {
		inParallel(made, count-1, func(n int) { c.createBacked(nameOf(n), stations[0]) })
		// A node that serves the last one has caught up.
		address, slice := c.createBacked(nameOf(count-1), stations[0])
		untilAllReach(stations, address, stations[0])
		made = count
		var times []float64
		for n := range 7 {
			time.Sleep(1300 * time.Millisecond) // longer than kube-proxy's least period
			to := stations[(n+1)%2]
			slice.Endpoints[0].Addresses[0] = to.ip
			times = append(times, seconds(func() {
				slice = must.Get(c.DiscoveryV1().EndpointSlices(namespace).Update(background, slice, metav1.UpdateOptions{}))
				untilAllReach(stations, address, to)
			}))
		}
		figures = append(figures, figure{fmt.Sprintf("endpoint change, %d Services, ms", count), 1000 * median(times)})
	}
	return figures
}

func (c *cluster) createBacked(name string, backend station) (address string, slice *discoveryv1.EndpointSlice) {
	service := must.Get(c.CoreV1().Services(namespace).Create(background, &corev1.Service{
		ObjectMeta: named(name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{}))
	return net.JoinHostPort(service.Spec.ClusterIP, "80"), must.Get(c.DiscoveryV1().EndpointSlices(namespace).Create(background, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(80))}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{backend.ip}}},
	}, metav1.CreateOptions{}))
}

func untilAllReach(clients []station, address string, server station) {
	deadline := time.Now().Add(patience)
	for _, client := range clients {
		client.inside(1, func() {
			for ; !isServedBy(address, server); time.Sleep(500 * time.Microsecond) {
				if time.Now().After(deadline) {
					must.Do(fmt.Errorf("%s does not reach %s at %s", client.name, server.name, address))
				}
			}
		})
	}
}

func isServedBy(address string, server station) bool {
	return bytes.Contains(replyOf(address, time.Second), []byte("host="+server.name+" "))
}

// inParallel does the work for each number from first up to end, sixteen at a time.
func inParallel(first, end int, work func(n int)) {
	var all errgroup.Group
	all.SetLimit(16)
	for n := first; n < end; n++ {
		all.Go(func() error { work(n); return nil })
	}
	must.Do(all.Wait())
}
