package streams

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/streaming/pkg/httpstream/wsstream"
	"k8s.io/utils/exec"

	"coracle/controlplane/gateway"
	"coracle/proto"
)

func (h *Handlers) serveExec(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) error {
	command := r.URL.Query()["command"]
	if len(command) == 0 {
		return badRequest("exec in pod %s needs a command", pod.Name)
	}
	return h.serveTerminal(w, r, pod, command)
}

func (h *Handlers) serveAttach(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) error {
	return h.serveTerminal(w, r, pod, nil)
}

// serveTerminal runs the command, or with none attaches to the container's own.
func (h *Handlers) serveTerminal(w http.ResponseWriter, r *http.Request, pod *corev1.Pod, command []string) error {
	q := query{Values: r.URL.Query()}
	options := &remotecommand.Options{Stdin: q.flag("stdin"), Stdout: q.flag("stdout"), Stderr: q.flag("stderr") && !q.flag("tty"), TTY: q.flag("tty")}
	if !options.Stdin && !options.Stdout && !options.Stderr {
		q.refuse("you must specify at least 1 of stdin, stdout, stderr")
	}
	container, err := chooseContainer(pod, q.Get("container"))
	if err != nil {
		return err
	}
	if q.fault != nil {
		return q.fault
	}
	terminal := &proto.Terminal{Command: command, Stdin: options.Stdin, Stdout: options.Stdout, Stderr: options.Stderr, Tty: options.TTY}
	session := sessionFor(pod, container)
	if session.Action = (&proto.SessionRequest_Exec{Exec: terminal}); command == nil {
		session.Action = &proto.SessionRequest_Attach{Attach: terminal}
	}
	return upgrade(w, r, pod, func(w http.ResponseWriter, r *http.Request) {
		runner := executor{h.Gateway, pod.Spec.NodeName, session}
		if wsstream.IsWebSocketRequestWithStreamCloseProtocol(r) {
			runner.serveWebSocket(w, r, options)
			return
		}
		remotecommand.ServeExec(w, r, runner, pod.Name, string(pod.UID), container, command,
			options, idleTimeout, streamsTimeout, remotecommand.SupportedStreamingProtocols)
	})
}

type executor struct {
	gateway *gateway.Gateway
	node    string
	session *proto.SessionRequest
}

func (e executor) ExecInContainer(ctx context.Context, _, _, _ string, _ []string,
	stdin io.Reader, stdout, stderr io.WriteCloser, _ bool, resize <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	streams := gateway.Streams{Stdin: stdin, Stdout: stdout, Stderr: stderr}
	if resize != nil {
		streams.Resize = func(yield func(*proto.Size) bool) {
			for size := range resize {
				if !yield(sizeOf(size)) {
					return
				}
			}
		}
	}
	code, err := e.gateway.RunSession(ctx, e.node, e.session, streams)
	if code != 0 {
		return exec.CodeExitError{Code: int(code), Err: fmt.Errorf("exit status %d", code)}
	}
	return err
}

func sizeOf(size remotecommand.TerminalSize) *proto.Size {
	return &proto.Size{Width: uint32(size.Width), Height: uint32(size.Height)}
}
