package network_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"

	"coracle/agent/network"
	"coracle/proto"
)

// The test binary has three roles. It runs itself again in private namespaces
// with no route out, and that copy runs one more as each node's agent.
const (
	isolatedVariable = "CORACLE_TEST_ISOLATED"
	agentVariable    = "CORACLE_TEST_AGENT"
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(agentVariable) != "":
		err = runAgent()
	case os.Getenv(isolatedVariable) != "":
		if err = useStubResolver(); err == nil {
			os.Exit(m.Run())
		}
	default:
		runtime.LockOSThread()
		again := exec.Command("/proc/self/exe", os.Args[1:]...)
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
		err = again.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// useStubResolver gives every node the resolv.conf of a host with systemd-resolved.
func useStubResolver() error {
	file, err := os.CreateTemp("", "resolv.conf")
	if err != nil {
		return err
	}
	_, err = file.WriteString("nameserver 127.0.0.53\n")
	return errors.Join(err, file.Close(), syscall.Mount(file.Name(), "/etc/resolv.conf", "", syscall.MS_BIND, ""), os.Remove(file.Name()))
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// runAgent serves a Network over its standard input and output, until they close.
func runAgent() error {
	if err := rpc.Register(new(Agent)); err != nil {
		return err
	}
	jsonrpc.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

// Agent holds the calls that tests make to a node's process.
type Agent struct {
	network *network.Network
	blocker atomic.Value
	stop    func() error
}

// Start is the argument of Agent.Start.
type Start struct {
	Name, RunDir string
	IP           netip.Addr
	Settings     *proto.Settings
}

func (a *Agent) Start(start Start, _ *struct{}) (err error) {
	config := network.Config{
		NodeName: start.Name, NodeIP: start.IP, Settings: start.Settings, RunDir: start.RunDir,
		OnBlocked: func(message string) { a.blocker.Store(message) },
	}
	if a.network, err = network.New(config, slog.Default()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- a.network.Run(ctx) }()
	a.stop = func() error {
		cancel()
		return <-done
	}
	return nil
}

func (a *Agent) Stop(struct{}, *struct{}) error { return a.stop() }

func (a *Agent) Apply(update network.Update, _ *struct{}) error { return a.network.Apply(update) }

// Attached is an attachment with the path that its JSON form leaves out.
type Attached struct {
	network.Attachment
	Path string
}

func (a *Agent) Attach(pod network.Pod, got *Attached) (err error) {
	got.Attachment, err = a.network.Attach(pod)
	got.Path = got.NetNS
	return err
}

func (a *Agent) Detach(uid string, _ *struct{}) error { return a.network.Detach(uid) }

func (a *Agent) Attachments(_ struct{}, got *[]network.Attachment) error {
	*got = append([]network.Attachment{}, a.network.Attachments()...)
	return nil
}

// Read returns all that port 81 of a pod's loopback says.
func (a *Agent) Read(uid string, got *string) error {
	conn, err := a.network.Dial(context.Background(), uid, 81)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(conn)
	*got = string(data)
	return errors.Join(err, conn.Close())
}

func (a *Agent) Blocker(_ struct{}, got *string) error {
	*got, _ = a.blocker.Load().(string)
	return nil
}
