package sessions

import (
	"context"
	"io"
	"strings"

	"coracle/proto"
)

// Converse is Serve for a session that is about no pod: talk reads its input and writes its output.
func Converse(ctx context.Context, stream Stream, talk func(context.Context, io.Reader, io.Writer) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := newClient(stream, cancel)
	defer c.stdin.Close()
	result := &proto.Result{}
	if err := talk(ctx, c.stdin, c.stdout()); err != nil {
		result.Error = strings.ToValidUTF8(err.Error(), "?")
	}
	return c.send(&proto.Output{Frame: &proto.Output_Result{Result: result}})
}
