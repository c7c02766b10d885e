// Package notice carries word from another process to the running agent that the
// machine is shutting down. Connecting to its socket is the notice.
package notice

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

const (
	socketName = "drain.sock"
	finished   = "drained\n"
)

// Serve calls drain for each notice, one at a time, until ctx ends. The caller must be the folder's only agent.
func Serve(ctx context.Context, runDir string, drain func(context.Context)) error {
	path := filepath.Join(runDir, socketName)
	_ = os.Remove(path) // left by a crash; Listen reports any other trouble
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for err = os.Chmod(path, 0o600); err == nil; {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			if drain(ctx); ctx.Err() == nil {
				_, _ = io.WriteString(conn, finished) // the giver may have lost patience
			}
			conn.Close()
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Give returns once the agent has drained its node, or at once if no agent runs.
func Give(ctx context.Context, runDir string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(runDir, socketName))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reach the agent: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if answer, _ := io.ReadAll(conn); string(answer) != finished {
		return errors.New("the agent stopped before the node was drained; see its log")
	}
	return nil
}
