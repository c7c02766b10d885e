package burst

import (
	"bytes"
	"net"
	"slices"
	"testing"
)

type wire struct {
	net.Conn
	writes [][]byte
}

func (w *wire) Write(data []byte) (int, error) {
	w.writes = append(w.writes, bytes.Clone(data))
	return len(data), nil
}

// records splits a write as TLS does.
type records struct{ net.Conn }

func (r records) Write(data []byte) (int, error) {
	for record := range slices.Chunk(data, recordBytes) {
		if _, err := r.Conn.Write(record); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func TestEachWriteReachesTheWireWholeAndAtOnce(t *testing.T) {
	sent := &wire{}
	under := &Conn{Conn: sent}
	conn := under.Over(records{under})
	for i, size := range []int{1, 5*recordBytes + 7, recordBytes, recordBytes + 1, 3} {
		data := bytes.Repeat([]byte{byte(i)}, size)
		if n, err := conn.Write(data); n != size || err != nil || len(sent.writes) != i+1 || !bytes.Equal(sent.writes[i], data) {
			t.Fatalf("%d bytes: wrote %d, %v; the wire has had %d writes", size, n, err, len(sent.writes))
		}
	}
}
