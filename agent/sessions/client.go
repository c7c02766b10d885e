package sessions

import (
	"context"
	"io"
	"sync"
	"time"

	"coracle/agent/runtime"
	"coracle/internal/burst"
	"coracle/proto"
)

// sizeWait is how long a terminal's program waits to be started at the right size.
const sizeWait = 200 * time.Millisecond

// client shows a stream's frames as ordinary readers and writers.
type client struct {
	sending sync.Mutex
	stream  Stream
	stdin   *io.PipeReader
	// sizes holds the latest size that nobody has taken.
	sizes chan runtime.Size
}

// newClient calls gone when the stream ends.
func newClient(stream Stream, gone func()) *client {
	reader, writer := io.Pipe()
	c := &client{stream: stream, stdin: reader, sizes: make(chan runtime.Size, 1)}
	go func() {
		defer writer.Close()
		defer gone()
		c.receive(writer)
	}()
	return c
}

func (c *client) receive(stdin io.WriteCloser) {
	for {
		input, err := c.stream.Recv()
		if err != nil {
			return
		}
		switch frame := input.Frame.(type) {
		case *proto.Input_Stdin:
			_, _ = stdin.Write(frame.Stdin) // input after the process's end is dropped
		case *proto.Input_CloseStdin:
			stdin.Close()
		case *proto.Input_Resize:
			select {
			case <-c.sizes:
			default:
			}
			c.sizes <- runtime.Size{Width: frame.Resize.GetWidth(), Height: frame.Resize.GetHeight()}
		}
	}
}

func (c *client) firstSize(ctx context.Context) (size runtime.Size) {
	select {
	case size = <-c.sizes:
	case <-time.After(sizeWait):
	case <-ctx.Done():
	}
	return size
}

func (c *client) send(output *proto.Output) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.stream.Send(output)
}

// begin tells the server that the session has begun well.
func (c *client) begin() error { return c.send(&proto.Output{Frame: &proto.Output_Stdout{}}) }

func (c *client) stdout() io.Writer {
	return burst.Sender(func(data []byte) error { return c.send(&proto.Output{Frame: &proto.Output_Stdout{Stdout: data}}) })
}

func (c *client) stderr() io.Writer {
	return burst.Sender(func(data []byte) error { return c.send(&proto.Output{Frame: &proto.Output_Stderr{Stderr: data}}) })
}
