package streams

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	protocol "k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"coracle/controlplane/gateway"
	"coracle/proto"
)

// probePeriod is how often an empty frame looks for a client that was killed. Reading
// does not show that while the command leaves its input unread.
const probePeriod = 10 * time.Second

// serveWebSocket speaks version 5 of the protocol, in which a client can close the
// command's input. It is what kubectl tries first, and the library stops at version 4.
func (e executor) serveWebSocket(w http.ResponseWriter, r *http.Request, options *remotecommand.Options) {
	channel := func(wanted bool, kind wsstream.ChannelType) wsstream.ChannelType {
		if wanted {
			return kind
		}
		return wsstream.IgnoreChannel
	}
	conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{protocol.StreamProtocolV5Name: {Binary: true, Channels: []wsstream.ChannelType{
		protocol.StreamStdIn:  channel(options.Stdin, wsstream.ReadChannel),
		protocol.StreamStdOut: channel(options.Stdout, wsstream.WriteChannel),
		protocol.StreamStdErr: channel(options.Stderr, wsstream.WriteChannel),
		protocol.StreamErr:    wsstream.WriteChannel,
		protocol.StreamResize: channel(options.TTY, wsstream.ReadChannel),
	}}})
	conn.SetIdleTimeout(idleTimeout)
	_, channels, err := conn.Open(w, r)
	if err != nil {
		return // the handshake has answered
	}
	defer conn.Close()
	ctx, gone := context.WithCancel(r.Context())
	defer gone()
	go probe(ctx, channels[protocol.StreamErr], gone)
	streams := gateway.Streams{Stdout: channels[protocol.StreamStdOut], Stderr: channels[protocol.StreamStdErr]}
	if options.Stdin {
		streams.Stdin = channels[protocol.StreamStdIn]
	}
	if options.TTY {
		streams.Resize = func(yield func(*proto.Size) bool) {
			var size remotecommand.TerminalSize
			for sizes := json.NewDecoder(channels[protocol.StreamResize]); sizes.Decode(&size) == nil && yield(sizeOf(size)); {
			}
		}
	}
	_ = json.NewEncoder(channels[protocol.StreamErr]).Encode(statusOf(e.gateway.RunSession(ctx, e.node, e.session, streams))) // fails if the client has gone
}

func probe(ctx context.Context, client io.Writer, gone func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(probePeriod):
			if _, err := client.Write(nil); err != nil {
				gone()
			}
		}
	}
}

func statusOf(exitCode int32, err error) metav1.Status {
	switch {
	case exitCode != 0:
		return metav1.Status{
			Status: metav1.StatusFailure, Reason: protocol.NonZeroExitCodeReason,
			Message: fmt.Sprintf("command terminated with non-zero exit code: exit status %d", exitCode),
			Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: protocol.ExitCodeCauseType, Message: strconv.Itoa(int(exitCode))}}},
		}
	case err != nil:
		return apierrors.NewInternalError(fmt.Errorf("error executing command in container: %w", err)).Status()
	}
	return metav1.Status{Status: metav1.StatusSuccess}
}
