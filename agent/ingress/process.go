package ingress

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"coracle/agent/ingress/proxy"
	"coracle/agent/ingress/upstream"
	"coracle/agent/network/addressing"
	"coracle/agent/resident"
	"coracle/internal/version"
	"coracle/proto"
)

const (
	proxyCommand = "serve-ingress"
	// patience is how long the proxy may ignore the agent before it is replaced.
	patience = 10 * time.Second
)

// RunHelper must come early in main. It never returns in the proxy's process.
func RunHelper() {
	if len(os.Args) != 3 || os.Args[1] != proxyCommand {
		return
	}
	os.Remove(os.Args[2])
	control, err := net.Listen("unix", os.Args[2])
	if err == nil {
		err = proxy.New(&upstream.Dialer{Control: addressing.MarkAsProxy}).Serve(control)
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// process is the agent's hold on the proxy.
type process struct {
	resident.Process
	dir  string
	conn net.Conn
	// states is nil while there is no connection, and is closed when one breaks.
	states chan *proto.ProxyState
}

func newProcess(dir string) *process {
	p := &process{dir: dir}
	p.Process = resident.Process{
		Args: []string{"coracle-agent", proxyCommand, p.socket()}, Output: filepath.Join(dir, "proxy.log"), Ready: p.connect,
		// A request leaves nothing but garbage, so a small heap would be collected hundreds of times a second.
		Env: []string{"GOGC=400", "GOMEMLIMIT=192MiB"},
	}
	return p
}

func (p *process) socket() string { return filepath.Join(p.dir, "proxy.sock") }

// start adopts the proxy or starts it. One that is of no use is ended, so that the next try starts another.
func (p *process) start(ctx context.Context) (err error) {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	if p.Program, err = os.Executable(); err != nil {
		return err
	}
	if err = p.Start(ctx); err != nil && ctx.Err() == nil {
		p.end()
	}
	return err
}

func (p *process) connect(ctx context.Context) error {
	conn, err := net.Dial("unix", p.socket())
	for ; err != nil; conn, err = net.Dial("unix", p.socket()) {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(5 * time.Millisecond):
		}
	}
	var hello proto.ProxyState
	reader := bufio.NewReader(conn)
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	if err = protodelim.UnmarshalFrom(reader, &hello); err == nil && hello.GetRelease() != version.Coracle {
		err = fmt.Errorf("the one that runs is of release %s", hello.GetRelease())
	}
	if err != nil {
		conn.Close()
		return err
	}
	_ = conn.SetReadDeadline(time.Time{})
	p.conn, p.states = conn, make(chan *proto.ProxyState, 1)
	go readStates(reader, p.states)
	return nil
}

// readStates keeps only the latest, which tells all that the others do.
func readStates(reader *bufio.Reader, states chan *proto.ProxyState) {
	defer close(states)
	for {
		state := new(proto.ProxyState)
		if protodelim.UnmarshalFrom(reader, state) != nil {
			return
		}
		select {
		case <-states:
		default:
		}
		states <- state
	}
}

func (p *process) send(update *proto.ProxyUpdate) error {
	_ = p.conn.SetWriteDeadline(time.Now().Add(patience))
	_, err := protodelim.MarshalTo(p.conn, update)
	return err
}

// leave lets the proxy serve on.
func (p *process) leave() {
	if p.conn != nil {
		p.conn.Close()
		p.Release()
	}
	p.conn, p.states = nil, nil
}

// end stops the proxy, also one that an earlier agent left.
func (p *process) end() {
	if _, err := os.Stat(p.dir); err != nil {
		return
	}
	if pid := p.Find(); pid != 0 {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(pid, nil, 0, nil) // it fails at once for one that was adopted
	}
	p.leave()
	os.RemoveAll(p.dir)
}
