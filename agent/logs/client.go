package logs

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// Log is one container's log.
type Log struct {
	// Keeper is the path of the keeper's socket.
	Keeper string
	Dir    string
}

// AwaitKeeper returns once a keeper listens on socket.
func AwaitKeeper(ctx context.Context, socket string) error {
	for {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			return conn.Close()
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Collect has the keeper drain the FIFOs stdout and stderr of fifoDir into the
// log, which ends when they have no writer. It is safe to repeat.
func (l Log) Collect(ctx context.Context, fifoDir string) error {
	conn, hangUp, err := l.ask(ctx, verbCollect, l.Dir, fifoDir)
	if err != nil {
		return err
	}
	defer hangUp()
	refusal, err := io.ReadAll(conn)
	if len(refusal) > 0 {
		return fmt.Errorf("log keeper: %s", refusal)
	}
	return err
}

// AwaitEnd returns once the keeper has stored all that it ever will.
func (l Log) AwaitEnd(ctx context.Context) error {
	// Without a keeper nothing more is written.
	if conn, hangUp, err := l.ask(ctx, verbWatch, l.Dir); err == nil {
		defer hangUp()
		_, _ = io.Copy(io.Discard, conn)
	}
	return ctx.Err()
}

func (l Log) ask(ctx context.Context, words ...string) (answer io.Reader, hangUp func(), err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", l.Keeper)
	if err != nil {
		return nil, nil, fmt.Errorf("log keeper: %w", err)
	}
	if _, err := io.WriteString(conn, strings.Join(words, "\t")+"\n"); err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("log keeper: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	return conn, func() { stop(); conn.Close() }, nil
}
