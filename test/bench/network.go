package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/must"
)

// The cases here send their traffic from this program, on threads that have entered a pod's network.

const bulkPort, blockSize = 81, 256 << 10

// station is a running pod of the test app.
type station struct {
	name, ip string
	// process is its folder under /proc.
	process string
}

func (c *cluster) startStation(name, node string) station {
	mark := fmt.Sprintf("station-%s-%d", name, os.Getpid())
	spec := corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "testapp:1", Args: []string{"-port=80", mark}}}}
	must.Get(c.CoreV1().Pods(namespace).Create(background, &corev1.Pod{ObjectMeta: named(name), Spec: spec}, metav1.CreateOptions{}))
	c.untilServing(name, 1)
	s := station{name: name, ip: must.Get(c.CoreV1().Pods(namespace).Get(background, name, metav1.GetOptions{})).Status.PodIP}
	for _, file := range must.Get(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if arguments, _ := os.ReadFile(file); bytes.Contains(arguments, []byte(mark)) {
			s.process = filepath.Dir(file)
			return s
		}
	}
	must.Do(fmt.Errorf("pod %s has no process on this machine", name))
	return s
}

func (c *cluster) removeStations(stations ...station) {
	for _, s := range stations {
		c.remove(c.CoreV1().Pods(namespace), s.name)
	}
}

// inside runs copies of work side by side. The sockets that they open are the pod's.
func (s station) inside(copies int, work func()) {
	network := must.Get(os.Open(s.process + "/ns/net"))
	defer network.Close()
	var all sync.WaitGroup
	for range copies {
		all.Go(func() {
			runtime.LockOSThread() // for good, so the thread ends with this goroutine
			must.Do(unix.Setns(int(network.Fd()), unix.CLONE_NEWNET))
			work()
		})
	}
	all.Wait()
}

// expose makes a Service for a station, and returns its address once the client gets answers there.
func (c *cluster) expose(server, client station) (ip string, remove func()) {
	services := c.CoreV1().Services(namespace)
	service := must.Get(services.Create(background, &corev1.Service{ObjectMeta: named(server.name), Spec: corev1.ServiceSpec{
		Selector: labels(server.name), Ports: []corev1.ServicePort{{Name: "http", Port: 80}, {Name: "bulk", Port: bulkPort}},
	}}, metav1.CreateOptions{}))
	client.inside(1, func() { untilAnswers(net.JoinHostPort(service.Spec.ClusterIP, "80")) })
	return service.Spec.ClusterIP, func() { must.Do(services.Delete(background, server.name, metav1.DeleteOptions{})) }
}

// pour answers each connection to a station's bulkPort with that many bytes.
func (s station) pour(size int) (stop func()) {
	var listener net.Listener
	s.inside(1, func() { listener = must.Get(net.Listen("tcp4", fmt.Sprint(":", bulkPort))) })
	go func() {
		block := make([]byte, blockSize)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			for range size / blockSize {
				must.Get(conn.Write(block))
			}
			conn.Close()
		}
	}()
	return func() { listener.Close() }
}

// drain counts the bytes that an address sends.
func drain(address string) (size int) {
	conn, block := must.Get(net.DialTimeout("tcp", address, patience)), make([]byte, blockSize)
	defer conn.Close()
	must.Do(conn.SetDeadline(time.Now().Add(patience)))
	for {
		n, err := conn.Read(block)
		if size += n; err != nil {
			return size
		}
	}
}

func serviceTraffic(c *cluster) (figures []figure) {
	const clients, connections, size = 4, 2000, 1 << 30
	client, near, far := c.startStation("client", "node1"), c.startStation("near", "node1"), c.startStation("far", "node2")
	defer c.removeStations(client, near, far)
	for i, server := range []station{near, far} {
		ip, remove := c.expose(server, client)
		address, stop := net.JoinHostPort(ip, "80"), server.pour(size)
		where := []string{"on one node", "between nodes"}[i]
		figures = append(figures, figure{"Service, 1 GiB " + where + ", s", typical(3, func() {
			client.inside(1, func() {
				expect("bytes downloaded", drain(fmt.Sprint(ip, ":", bulkPort)), size)
			})
		})}, figure{"Service, 2,000 connections " + where + ", s", typical(5, func() {
			client.inside(clients, func() {
				for range connections / clients {
					untilAnswers(address)
				}
			})
		})})
		stop()
		remove()
	}
	return figures
}

func dnsCase(c *cluster) []figure {
	const queries = 30_000
	client := c.startStation("asker", "node1")
	defer c.removeStations(client)
	_, remove := c.expose(client, client)
	defer remove()
	nameserver := must.Get(dns.ClientConfigFromFile(client.process + "/root/etc/resolv.conf")).Servers[0]
	var conn net.Conn
	client.inside(1, func() { conn = must.Get(net.Dial("udp", net.JoinHostPort(nameserver, "53"))) })
	defer conn.Close()
	timed := func(name string, rcode, atOnce int) float64 {
		query := must.Get(new(dns.Msg).SetQuestion(name+".default.svc.cluster.local.", dns.TypeA).Pack())
		return typical(3, func() { ask(conn, query, rcode, queries, atOnce) })
	}
	return []figure{
		{"30,000 DNS queries, 64 at a time, s", timed(client.name, dns.RcodeSuccess, 64)},
		{"the same, for a missing name, s", timed("missing", dns.RcodeNameError, 64)},
		{"30,000 DNS queries, one by one, s", timed(client.name, dns.RcodeSuccess, 1)},
	}
}

// ask keeps some queries under way until all are answered.
func ask(conn net.Conn, query []byte, rcode, count, atOnce int) {
	must.Do(conn.SetDeadline(time.Now().Add(patience)))
	reply := make([]byte, dns.MinMsgSize)
	for sent, answered := 0, 0; answered < count; answered++ {
		for ; sent < min(answered+atOnce, count); sent++ {
			must.Get(conn.Write(query))
		}
		must.Get(conn.Read(reply))
		expect("DNS reply code", int(reply[3]&0xf), rcode)
	}
}
