package gateway

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/view"
	"coracle/internal/must"
	"coracle/internal/version"
	"coracle/proto"
)

func TestADeletedNodesCallsEndAndNoneBegins(t *testing.T) {
	pod, ref := podOn("n1")
	g, as := serve(t, pod)
	node := as("system:node:n1", "system:nodes")
	table, beats := must.Get(node.Sync(t.Context())), must.Get(node.Heartbeat(t.Context()))
	if table.Send(&proto.Report{}) != nil || beats.Send(&proto.Beat{}) != nil {
		t.Fatal("not sent")
	}
	must.Get(table.Recv())
	must.Get(beats.Recv())

	g.View.Remove(view.KeyFor[*corev1.Node]("", "n1"))
	_, tokenErr := node.IssueToken(t.Context(), &proto.TokenRequest{Pod: ref})
	_, syncErr := must.Get(node.Sync(t.Context())).Recv()
	_, archiveErr := must.Get(node.FetchArchive(t.Context(), &proto.FetchArchiveRequest{})).Recv()
	var tableErr, beatErr error
	for tableErr == nil {
		_, tableErr = table.Recv()
	}
	for beatErr == nil {
		_ = beats.Send(&proto.Beat{})
		_, beatErr = beats.Recv()
	}
	for i, err := range []error{tokenErr, syncErr, archiveErr, tableErr, beatErr} {
		if status.Code(err) != codes.PermissionDenied || !strings.Contains(err.Error(), `node "n1" was deleted`) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestAnAgentOfAnotherProtocolIsToldWhatToUpgrade(t *testing.T) {
	_, as := serve(t)
	ctx := metadata.AppendToOutgoingContext(t.Context(), version.ProtocolHeader, "v99.0.0 98-99")
	_, joinErr := as("").Join(ctx, &proto.JoinRequest{})
	_, syncErr := must.Get(as("system:node:n1", "system:nodes").Sync(ctx)).Recv()
	for _, err := range []error{joinErr, syncErr} {
		if status.Code(err) != codes.FailedPrecondition || !strings.HasSuffix(err.Error(), "upgrade the server") {
			t.Error(err)
		}
	}
}
