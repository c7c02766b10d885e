// Package nodeapi serves what monitoring tools read from a kubelet: through nodes/proxy,
// and on the connections that a node passes on from its own port. Each answer is made
// from a snapshot that the node takes for it.
package nodeapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	protobuf "google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/exposition"
	"coracle/controlplane/gateway"
	"coracle/controlplane/view"
	"coracle/internal/burst"
	"coracle/proto"
)

const (
	nodePatience = 10 * time.Second
	// maxSnapshotBytes is some fifty times that of a full node.
	maxSnapshotBytes = 8 << 20
)

// Nodes answers for every node.
type Nodes struct {
	// Gateway must be set before the first request.
	Gateway *gateway.Gateway
}

// Endpoint returns nodes/proxy.
func (n *Nodes) Endpoint() endpoint.Endpoint {
	return endpoint.Endpoint{
		Resource: corev1.SchemeGroupVersion.WithResource("nodes"), Subresource: "proxy",
		Kind: corev1.SchemeGroupVersion.WithKind("NodeProxyOptions"), Verbs: []string{"get"}, Stream: http.HandlerFunc(n.proxy),
	}
}

func (n *Nodes) proxy(w http.ResponseWriter, req *http.Request) {
	info, _ := request.RequestInfoFrom(req.Context())
	_, name, port, valid := utilnet.SplitSchemeNamePort(info.Name)
	if !valid || port != "" && port != strconv.Itoa(proto.ScrapePort) {
		endpoint.Refuse(w, req, apierrors.NewBadRequest(fmt.Sprintf(
			"%q is not NODE or NODE:%d; reach a hostNetwork pod's port through pods/proxy", info.Name, proto.ScrapePort)))
		return
	}
	if err := n.serve(w, req, name, "/"+strings.Join(info.Parts[3:], "/")); err != nil {
		endpoint.Refuse(w, req, err)
	}
}

// pages holds what is made from a snapshot in Prometheus' format, by path.
var pages = map[string]func(exposition.Page, *corev1.Node, *proto.Snapshot){
	"/metrics": describeAgent, "/metrics/resource": describeResources, "/metrics/cadvisor": describeContainers,
}

// serve answers an authorized request. An error comes before any reply.
func (n *Nodes) serve(w http.ResponseWriter, req *http.Request, name, path string) error {
	node := view.Lookup[*corev1.Node](n.Gateway.View, "", name)
	if node == nil {
		return apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	switch path = strings.TrimSuffix(path, "/"); {
	case slices.Contains([]string{"/healthz", "/readyz", "/livez"}, path):
		if _, err := n.ask(req.Context(), name, &proto.SessionRequest{Action: &proto.SessionRequest_Check{Check: path != "/livez"}}); err != nil {
			return err
		}
		fmt.Fprint(w, "ok")
	case path == "/pods":
		list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: []corev1.Pod{}}
		n.Gateway.View.Read(func(r *view.Reader) {
			for _, pod := range r.PodsOn(name) {
				list.Items = append(list.Items, *pod)
			}
		})
		responsewriters.WriteRawJSON(http.StatusOK, list, w)
	case path == "/stats/summary" || pages[path] != nil:
		return n.serveSnapshot(w, req, node, pages[path])
	default:
		refusal := apierrors.NewNotFound(corev1.Resource("nodes"), name)
		refusal.ErrStatus.Message = fmt.Sprintf(
			"node %q serves /metrics, /metrics/resource, /metrics/cadvisor, /stats/summary, /pods, /healthz, /readyz and /livez, not %q", name, path)
		return refusal
	}
	return nil
}

// serveSnapshot answers with a page, or without one with the summary.
func (n *Nodes) serveSnapshot(w http.ResponseWriter, req *http.Request, node *corev1.Node, describe func(exposition.Page, *corev1.Node, *proto.Snapshot)) error {
	encoded, err := n.ask(req.Context(), node.Name, &proto.SessionRequest{Action: &proto.SessionRequest_Snapshot{Snapshot: true}})
	if err != nil {
		return err
	}
	snapshot := &proto.Snapshot{}
	if err := protobuf.Unmarshal(encoded, snapshot); err != nil {
		return fmt.Errorf("read the snapshot of node %q: %w", node.Name, err)
	}
	n.Gateway.View.Read(func(r *view.Reader) { snapshot.Pods = ownPods(r, node.Name, snapshot.GetPods()) })
	if describe == nil {
		var made summary
		n.Gateway.View.Read(func(r *view.Reader) { made = summarize(r, node, snapshot, metav1.Now()) })
		responsewriters.WriteRawJSON(http.StatusOK, made, w)
		return nil
	}
	page := exposition.New()
	describe(page, node, snapshot)
	page.Serve(w, req)
	return nil
}

// ownPods drops the pods that are not the node's to speak for. One that was force-deleted
// may still be stopping beside its namesake, and two series of one name would fail the scrape.
func ownPods(r *view.Reader, node string, pods []*proto.PodSnapshot) []*proto.PodSnapshot {
	return slices.DeleteFunc(pods, func(measured *proto.PodSnapshot) bool {
		pod := view.Get[*corev1.Pod](r, measured.GetNamespace(), measured.GetName())
		return pod == nil || pod.Spec.NodeName != node || string(pod.UID) != measured.GetUid()
	})
}

func (n *Nodes) ask(ctx context.Context, node string, session *proto.SessionRequest) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	var answer bytes.Buffer
	_, err := n.Gateway.RunSession(ctx, node, session, gateway.Streams{Stdout: burst.Sender(func(data []byte) error {
		if answer.Write(data); answer.Len() > maxSnapshotBytes {
			return errors.New("its answer is too large")
		}
		return nil
	})})
	if err != nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("ask node %q: %v", node, err))
	}
	return answer.Bytes(), nil
}
