package unpacking

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/opencontainers/go-digest"
)

// A writer takes one layer into the spool, from start to end.
type writer struct {
	layer
	spool    *Spool
	holder   *hold
	digester digest.Digester
	done     func()
}

func (w *writer) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	w.digester.Hash().Write(data[:n])
	w.size += int64(n)
	return n, err
}

func (w *writer) Digest() digest.Digest { return w.digester.Digest() }

func (w *writer) Status() (content.Status, error) { return content.Status{Offset: w.size}, nil }

func (w *writer) Truncate(int64) error { return errors.ErrUnsupported }

func (w *writer) Commit(_ context.Context, size int64, expected digest.Digest, _ ...content.Opt) error {
	defer w.Close()
	if size > 0 && size != w.size || expected != "" && expected != w.Digest() {
		return fmt.Errorf("layer %s of %d bytes arrived as %s of %d", expected, size, w.Digest(), w.size)
	}
	w.spool.keep(w.holder, w.Digest(), w.layer)
	w.file = nil
	return nil
}

func (w *writer) Close() error {
	defer w.done()
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}
