package gateway

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/enrolments"
	"coracle/controlplane/pki"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/store"
	"coracle/controlplane/tokens"
	"coracle/controlplane/view"
	"coracle/internal/must"
	"coracle/proto"
)

type viewWriter struct{ *view.View }

func (w viewWriter) Write(_ context.Context, _ string, write plan.Write) (view.Object, error) {
	if write.Verb == plan.Create {
		write.Object.SetUID(types.UID(rand.Text()))
	}
	w.Put(write.Object)
	return write.Object, nil
}

// serve runs a gateway on loopback, and returns a way to call it as a user, or with "" as nobody.
func serve(t *testing.T, objects ...view.Object) (*Gateway, func(user string, groups ...string) proto.GatewayClient) {
	authority, v := must.Get(pki.Open(t.TempDir())), view.New(objects...)
	log := slog.New(slog.DiscardHandler)
	stored := must.Get(store.Open(t.Context(), log, t.TempDir()))
	t.Cleanup(stored.Close)
	g := New(Config{
		Tokens: &tokens.Book{Store: stored, Authority: authority}, Enrolments: must.Get(enrolments.Open(t.Context(), log, stored, v)),
		View: v, Writer: viewWriter{v}, Settle: context.Context.Err, Authority: authority,
		PodRange: netip.MustParsePrefix("10.244.0.0/16"), LostAfter: time.Hour, Log: log,
		MintToken: func(_ context.Context, pod *corev1.Pod, _ string, _ time.Duration) (string, time.Time, error) {
			return "for " + pod.Name, time.Time{}, nil
		},
	})
	listener, stopped := must.Get(net.Listen("tcp", "127.0.0.1:0")), make(chan error)
	go func() { stopped <- g.Run(t.Context(), listener) }()
	t.Cleanup(func() { <-stopped })
	return g, func(user string, groups ...string) proto.GatewayClient {
		settings := &tls.Config{RootCAs: authority.Pool(), ServerName: proto.ServerName}
		if user != "" {
			certificate, key, err := authority.IssueClient(user, groups...)
			settings.Certificates = []tls.Certificate{must.Get(tls.X509KeyPair(must.Get(certificate, err), key))}
		}
		conn := must.Get(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(credentials.NewTLS(settings))))
		t.Cleanup(func() { conn.Close() })
		return proto.NewGatewayClient(conn)
	}
}

func podOn(node string) (*corev1.Pod, *proto.PodRef) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "on-" + node}, Spec: corev1.PodSpec{NodeName: node}}
	pod.UID = types.UID("uid-" + node)
	return pod, &proto.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: string(pod.UID)}
}

func TestOnlyAPodsNodeGetsItsToken(t *testing.T) {
	pod, ref := podOn("n1")
	_, as := serve(t, pod)
	for name, c := range map[string]struct {
		client proto.GatewayClient
		want   codes.Code
	}{
		"its node":           {as("system:node:n1", "system:nodes"), codes.OK},
		"another node":       {as("system:node:n2", "system:nodes"), codes.PermissionDenied},
		"a user of its name": {as("system:node:n1"), codes.Unauthenticated},
		"nobody":             {as(""), codes.Unauthenticated},
	} {
		if _, err := c.client.IssueToken(t.Context(), &proto.TokenRequest{Pod: ref}); status.Code(err) != c.want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestANodeSpeaksOnlyForItself(t *testing.T) {
	mine, myRef := podOn("n1")
	theirs, theirRef := podOn("n2")
	g, as := serve(t, mine, theirs)
	claimed := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n2", Labels: map[string]string{"trusted": "yes"}}}
	due := view.NewDue()
	defer g.View.Track([]string{view.KindOf[*reports.NodeReport]()}, due.Add).Close()
	stream := must.Get(as("system:node:n1", "system:nodes").Sync(t.Context()))
	if err := stream.Send(&proto.Report{Node: must.Get(claimed.Marshal()), Pods: []*proto.PodReport{{Pod: theirRef}, {Pod: myRef}}}); err != nil {
		t.Fatal(err)
	}
	<-due.Ready
	g.View.Read(func(r *view.Reader) {
		pods, nodes := view.All[*reports.PodReport](r), view.All[*corev1.Node](r)
		if len(pods) != 1 || pods[0].Name != myRef.GetUid() || len(nodes) != 1 || nodes[0].Name != "n1" || nodes[0].Labels["trusted"] != "" {
			t.Errorf("reports %v, nodes %v", pods, nodes)
		}
	})

	public, secret := must.Get(x509.MarshalPKIXPublicKey(g.Authority.TokenKey.Public())), g.Authority.JoinToken.Secret
	for want, request := range map[codes.Code]*proto.JoinRequest{
		codes.OK:               {Node: "n3", Secret: secret, PublicKey: public},
		codes.PermissionDenied: {Node: "n3", Secret: "wrong", PublicKey: public},
		codes.InvalidArgument:  {Node: "Not A Name", Secret: secret, PublicKey: public},
		codes.AlreadyExists:    {Node: "n1", Secret: secret, PublicKey: public},
	} {
		if _, err := as("").Join(t.Context(), request); status.Code(err) != want {
			t.Errorf("join: got %v, want %v", err, want)
		}
	}
}
