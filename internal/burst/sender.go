package burst

import (
	"io"
	"sync"
)

const chunkBytes = 256 << 10

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// Sender is a writer that sends each write as a message. It must not keep the
// data; gRPC has encoded a message when Send returns.
type Sender func(data []byte) error

func (send Sender) Write(data []byte) (int, error) {
	if err := send(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// ReadFrom has io.Copy send few large messages, not many small ones.
func (send Sender) ReadFrom(from io.Reader) (int64, error) {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	return io.CopyBuffer(struct{ io.Writer }{send}, struct{ io.Reader }{from}, chunk[:])
}
