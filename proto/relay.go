package proto

import (
	"io"
	"net"
	"time"

	"coracle/internal/burst"
)

// ScrapePort is where monitoring tools expect a node to answer.
const ScrapePort = 10250

// relayPatience is how long one end of a relayed connection may leave its data unread.
const relayPatience = 30 * time.Second

// RelayStream is either end of a Relay call.
type RelayStream interface {
	Send(*Chunk) error
	Recv() (*Chunk, error)
}

// Splice copies between a connection and a stream until either ends, and closes
// the connection. The caller must then end the stream. TLS has no half-closed state.
func Splice(conn net.Conn, stream RelayStream) {
	defer conn.Close()
	ended := make(chan struct{}, 2)
	go func() {
		// Without the wrapper, an idle connection would hold a buffer for bulk data.
		send := struct{ io.Writer }{burst.Sender(func(data []byte) error { return stream.Send(&Chunk{Data: data}) })}
		_, _ = io.Copy(send, conn)
		ended <- struct{}{}
	}()
	go func() {
		for chunk, err := stream.Recv(); err == nil; chunk, err = stream.Recv() {
			_ = conn.SetWriteDeadline(time.Now().Add(relayPatience)) // if it fails, so does the write
			if _, err := conn.Write(chunk.GetData()); err != nil {
				break
			}
		}
		ended <- struct{}{}
	}()
	<-ended
}
