// Package sessions serves logs, exec, attach, connections to pods and snapshots
// over a Session stream. Opening the stream, and deciding who may, is the caller's job.
package sessions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	protobuf "google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/logs"
	"coracle/agent/runtime"
	"coracle/agent/usage"
	"coracle/proto"
)

// Dial connects to a TCP port of a pod.
type Dial func(ctx context.Context, pod types.UID, port int32) (net.Conn, error)

// Dialers are the two ways into a pod: port-forward's, and that of the rest of the cluster.
type Dialers struct{ Loopback, Address Dial }

// Stream is the agent's end of a session.
type Stream interface {
	Send(*proto.Output) error
	Recv() (*proto.Input, error)
}

// Serve does what request asks, and sends the result as the last frame. It
// fails only if the stream does. The caller must then end the stream.
func Serve(ctx context.Context, rt *runtime.Runtime, dial Dialers, request *proto.SessionRequest, stream Stream) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{runtime: rt, request: request, client: newClient(stream, cancel)}
	defer s.stdin.Close()

	result := &proto.Result{}
	var err error
	switch action := request.Action.(type) {
	case *proto.SessionRequest_Logs:
		err = s.logs(ctx, action.Logs)
	case *proto.SessionRequest_Exec:
		err = s.interact(ctx, action.Exec, func(id string, streams runtime.Streams) (err error) {
			result.ExitCode, err = rt.Exec(ctx, id, action.Exec.Command, streams)
			return err
		})
	case *proto.SessionRequest_Attach:
		err = s.interact(ctx, action.Attach, func(id string, streams runtime.Streams) error { return rt.Attach(ctx, id, streams) })
	case *proto.SessionRequest_ForwardPort:
		err = s.forward(ctx, dial.Loopback, action.ForwardPort)
	case *proto.SessionRequest_ProxyPort:
		err = s.forward(ctx, dial.Address, action.ProxyPort)
	case *proto.SessionRequest_Snapshot:
		err = s.snapshot()
	case *proto.SessionRequest_Check:
		if action.Check {
			err = rt.Check(ctx)
		}
	default:
		err = errors.New("this node's agent does not know that kind of session; upgrade it")
	}
	if err != nil {
		result.Error = strings.ToValidUTF8(err.Error(), "?")
	}
	return s.send(&proto.Output{Frame: &proto.Output_Result{Result: result}})
}

type session struct {
	runtime *runtime.Runtime
	request *proto.SessionRequest
	*client
}

// runs lists the runs of the requested container, oldest first.
func (s *session) runs() []runtime.Container {
	return slices.DeleteFunc(s.runtime.Containers(types.UID(s.request.Pod.GetUid())), func(c runtime.Container) bool {
		return c.Name != s.request.Container
	})
}

func (s *session) subject() string {
	return fmt.Sprintf("container %q in pod %q", s.request.Container, s.request.Pod.GetName())
}

func (s *session) snapshot() error {
	taken, err := usage.Snapshot(s.runtime.Running(), s.runtime.DataDir())
	if err != nil {
		return err
	}
	encoded, err := protobuf.Marshal(taken)
	if err == nil {
		_, err = s.stdout().Write(encoded)
	}
	return err
}

func (s *session) logs(ctx context.Context, encoded []byte) error {
	var asked corev1.PodLogOptions
	if err := asked.Unmarshal(encoded); err != nil {
		return fmt.Errorf("read the log options: %w", err)
	}
	runs := s.runs()
	// While a container waits to be restarted, its last run is already the previous one.
	if asked.Previous && len(runs) > 0 && !runs[len(runs)-1].AwaitsRestart() {
		runs = runs[:len(runs)-1]
	}
	if len(runs) == 0 && asked.Previous {
		return fmt.Errorf("previous terminated %s not found", s.subject())
	} else if len(runs) == 0 {
		return fmt.Errorf("%s is waiting to start", s.subject())
	}
	if err := s.begin(); err != nil {
		return err
	}
	return s.runtime.PrintLog(ctx, runs[len(runs)-1].ID, logOptions(&asked, time.Now()), s.stdout())
}

func logOptions(asked *corev1.PodLogOptions, now time.Time) logs.Options {
	options := logs.Options{Follow: asked.Follow, Timestamps: asked.Timestamps, TailLines: asked.TailLines, LimitBytes: asked.LimitBytes}
	if asked.SinceSeconds != nil {
		options.Since = time.Unix(max(0, now.Unix()-*asked.SinceSeconds), int64(now.Nanosecond()))
	} else if asked.SinceTime != nil {
		options.Since = asked.SinceTime.Time
	}
	if asked.Stream != nil {
		options.Stream = map[string]string{corev1.LogStreamStdout: logs.Stdout, corev1.LogStreamStderr: logs.Stderr}[*asked.Stream]
	}
	return options
}

func (s *session) interact(ctx context.Context, terminal *proto.Terminal, connect func(id string, streams runtime.Streams) error) error {
	runs := s.runs()
	if len(runs) == 0 {
		return fmt.Errorf("%s is waiting to start", s.subject())
	}
	if err := s.begin(); err != nil {
		return err
	}
	streams := runtime.Streams{TTY: terminal.GetTty(), Resizes: s.sizes}
	if terminal.GetStdin() {
		streams.Stdin = s.stdin
	}
	if terminal.GetStdout() {
		streams.Stdout = s.stdout()
	}
	if terminal.GetStderr() {
		streams.Stderr = s.stderr()
	}
	if streams.TTY {
		streams.Size = s.firstSize(ctx)
	}
	if err := connect(runs[len(runs)-1].ID, streams); err != nil {
		return fmt.Errorf("%s: %w", s.subject(), err)
	}
	return nil
}

func (s *session) forward(ctx context.Context, dial Dial, port int32) error {
	conn, err := dial(ctx, types.UID(s.request.Pod.GetUid()), port)
	if err != nil {
		return fmt.Errorf("forward to port %d of pod %q: %w", port, s.request.Pod.GetName(), err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := s.begin(); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, s.stdin)
		if half, can := conn.(interface{ CloseWrite() error }); can {
			_ = half.CloseWrite()
		}
	}()
	// kubectl gives up all its forwarding at any error, and a reset is only one connection's end.
	if _, err := io.Copy(s.stdout(), conn); !errors.Is(err, syscall.ECONNRESET) {
		return err
	}
	return nil
}
