package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"coracle/internal/burst"
	"coracle/proto"
)

// returnTime is how long agents take to find a server that has just become the active one.
const returnTime = 5 * time.Second

// Streams is the client's end of a session. Any of them may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Resize         iter.Seq[*proto.Size]
}

// session is a request that waits for its agent to call back.
type session struct {
	node     string
	answered chan proto.Gateway_SessionServer
	done     <-chan struct{}
}

// RunSession has a node carry out the request, and copies the streams until it
// ends. It has stopped writing when it returns; closing Stdin is the caller's job.
func (g *Gateway) RunSession(ctx context.Context, node string, request *proto.SessionRequest, streams Streams) (exitCode int32, err error) {
	c := g.awaitConnection(ctx, node)
	if c == nil {
		return 0, errNotConnected(node)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-c.ended:
			cancel()
		case <-ctx.Done():
		}
	}()
	request.Id = rand.Text()
	waiting := &session{node, make(chan proto.Gateway_SessionServer), ctx.Done()}
	g.mu.Lock()
	g.sessions[request.GetId()] = waiting
	g.mu.Unlock()
	defer g.takeSession(request.GetId())
	for requests := c.requests; ; {
		select {
		case requests <- request:
			requests = nil
		case stream := <-waiting.answered:
			go sendInput(stream, streams)
			return copyOutput(stream, streams, node)
		case <-ctx.Done():
			return 0, errNotConnected(node)
		}
	}
}

// awaitConnection gives a node time to reach a new gateway. Otherwise each restart or
// failover would skip the webhooks whose failurePolicy is Ignore, and fail the others.
func (g *Gateway) awaitConnection(ctx context.Context, node string) *connection {
	for {
		g.mu.Lock()
		c, attached := g.connections[node], g.attached
		g.mu.Unlock()
		if c != nil {
			return c
		}
		select {
		case <-attached:
		case <-time.After(returnTime - time.Since(g.began)):
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func errNotConnected(node string) error {
	return fmt.Errorf("node %q is not connected to the server; check that it and its agent are running", node)
}

// Session implements proto.GatewayServer. It lends its stream to RunSession.
func (g *Gateway) Session(stream proto.Gateway_SessionServer) error {
	node, err := caller(stream.Context())
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	waiting := g.takeSession(first.GetSessionId())
	if waiting == nil || waiting.node != node {
		return status.Error(codes.NotFound, "the session's client has gone")
	}
	select {
	case waiting.answered <- stream:
		<-waiting.done
	case <-waiting.done:
	}
	return nil
}

func (g *Gateway) takeSession(id string) *session {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer delete(g.sessions, id)
	return g.sessions[id]
}

func sendInput(stream proto.Gateway_SessionServer, streams Streams) {
	var sending sync.Mutex
	send := func(input *proto.Input) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(input)
	}
	// A failed send ends the stream, and copyOutput reports that.
	if streams.Stdin != nil {
		go func() {
			_, _ = burst.Sender(func(data []byte) error { return send(&proto.Input{Frame: &proto.Input_Stdin{Stdin: data}}) }).ReadFrom(streams.Stdin)
			_ = send(&proto.Input{Frame: &proto.Input_CloseStdin{CloseStdin: true}})
		}()
	}
	if streams.Resize != nil {
		for size := range streams.Resize {
			_ = send(&proto.Input{Frame: &proto.Input_Resize{Resize: size}})
		}
	}
}

func copyOutput(stream proto.Gateway_SessionServer, streams Streams, node string) (exitCode int32, err error) {
	for err == nil {
		output := &proto.Output{}
		if broken := burst.Receive(stream, output, proto.StdoutField, func(data []byte) { err = writeTo(streams.Stdout, data) }); broken != nil {
			return 0, fmt.Errorf("the connection to node %q broke: %w", node, broken)
		}
		switch frame := output.GetFrame().(type) {
		case *proto.Output_Stdout:
			err = writeTo(streams.Stdout, frame.Stdout)
		case *proto.Output_Stderr:
			err = writeTo(streams.Stderr, frame.Stderr)
		case *proto.Output_Result:
			if frame.Result.GetError() != "" {
				return 0, errors.New(frame.Result.GetError())
			}
			return frame.Result.GetExitCode(), nil
		}
	}
	return 0, err
}

func writeTo(w io.Writer, data []byte) (err error) {
	if w != nil {
		_, err = w.Write(data)
	}
	return err
}
