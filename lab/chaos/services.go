package chaos

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/nodeaddress"
)

// service is one TCP port of a Service, and the ways to it.
type service struct {
	name      string
	entrances []entrance
	http      bool // otherwise a request is only a connection
}

type entrance struct {
	address string
	node    string // that it goes through, if it is a node port
}

// services lists the ports that requests can be sent to. With viaNodes, a node
// port is preferred, as a machine outside the cluster reaches no other.
func (c *Cluster) services(ctx context.Context, viaNodes bool) ([]*service, error) {
	list, err := c.client.CoreV1().Services(c.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	nodes, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var services []*service
	for _, s := range list.Items {
		isAPI := s.Namespace == metav1.NamespaceDefault && s.Name == "kubernetes"
		for _, port := range s.Spec.Ports {
			if isAPI || port.Protocol != corev1.ProtocolTCP || net.ParseIP(s.Spec.ClusterIP) == nil {
				continue
			}
			found := &service{name: fmt.Sprintf("%s/%s:%d", s.Namespace, s.Name, port.Port)}
			if viaNodes && port.NodePort != 0 {
				found.entrances = nodePorts(nodes.Items, port.NodePort)
			} else {
				found.entrances = []entrance{{address: hostPort(s.Spec.ClusterIP, port.Port)}}
			}
			services = append(services, found)
		}
	}
	return services, nil
}

func nodePorts(nodes []corev1.Node, port int32) []entrance {
	var entrances []entrance
	for _, node := range nodes {
		if address := nodeaddress.Of(&node); address != "" {
			entrances = append(entrances, entrance{hostPort(address, port), node.Name})
		}
	}
	return entrances
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

const requestTimeout = time.Second

// Each request has a new connection and no proxy, and follows no redirect out of the cluster.
var httpClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	Timeout:       requestTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// learn finds out how the service answers while all is well, and whether it does.
func (s *service) learn() bool {
	for _, s.http = range []bool{true, true, false} {
		if len(s.entrances) > 0 && s.answers("") {
			return true
		}
	}
	return false
}

// answers makes one request. Like a load balancer, it goes round the node that is down.
func (s *service) answers(down string) bool {
	usable := slices.IndexFunc(s.entrances, func(e entrance) bool { return e.node == "" || e.node != down })
	address := s.entrances[max(usable, 0)].address
	if !s.http {
		conn, err := net.DialTimeout("tcp", address, requestTimeout)
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
	reply, err := httpClient.Get("http://" + address)
	if err != nil {
		return false
	}
	reply.Body.Close()
	return reply.StatusCode < http.StatusInternalServerError
}

func (s *service) String() string {
	if s.http {
		return s.name + " (HTTP)"
	}
	return s.name + " (TCP)"
}
