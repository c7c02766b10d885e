package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/miekg/dns"
)

const (
	patience = 5 * time.Second
	// resend is how long a datagram's answer is awaited.
	resend = 250 * time.Millisecond
	// headers is what IPv4 and UDP add to a datagram.
	headers = 28
)

var errSilence = errors.New("no answer")

// dial connects from inside the probe. Its connection has a deadline.
func (p *probe) dial(ctx context.Context, network string, to netip.AddrPort) (conn net.Conn, err error) {
	err = p.pod.Enter(func() (err error) {
		// With a literal address, the dialler makes its socket on this thread.
		conn, err = (&net.Dialer{Timeout: patience}).DialContext(ctx, network, to.String())
		return err
	})
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

// greet also checks who answers, unless node is empty.
func (p *probe) greet(ctx context.Context, to netip.AddrPort, node string) error {
	conn, err := p.dial(ctx, "tcp4", to)
	if err != nil {
		return err
	}
	defer conn.Close()
	if node == "" {
		return nil
	}
	name, err := io.ReadAll(io.LimitReader(conn, 256))
	if err == nil && string(name) != node {
		err = fmt.Errorf("%q answered instead", name)
	}
	return err
}

// persist repeats an exchange of datagrams until it succeeds, or patience ends.
func persist(ctx context.Context, conn net.Conn, exchange func() error) (err error) {
	for end := time.Now().Add(patience); time.Now().Before(end) && ctx.Err() == nil; {
		next := time.Now().Add(resend)
		_ = conn.SetDeadline(next)
		if err = exchange(); err == nil {
			return nil
		}
		time.Sleep(time.Until(next))
	}
	return errors.Join(err, ctx.Err())
}

// carries says whether packets of a size arrive. A small one follows each, so that a loss needs no time-out to be seen.
func (p *probe) carries(ctx context.Context, to netip.AddrPort, size int) (arrived bool, err error) {
	conn, err := p.dial(ctx, "udp4", to)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	// The first may be lost for good reason: it teaches the kernel the path's MTU.
	const tries = 4
	for try := 1; try <= tries && !arrived && err == nil; try++ {
		err = persist(ctx, conn, func() error {
			_, _ = conn.Write(make([]byte, size-headers))
			_, err := conn.Write(make([]byte, try))
			for answer := make([]byte, 8); err == nil && !arrived; {
				var n int
				n, err = conn.Read(answer)
				if arrived = string(answer[:n]) == strconv.Itoa(size-headers); string(answer[:n]) == strconv.Itoa(try) {
					break
				}
			}
			return err
		})
	}
	return arrived, err
}

// resolve asks for the API's name, which every cluster has.
func (p *probe) resolve(ctx context.Context, nameserver netip.Addr) error {
	conn, err := p.dial(ctx, "udp4", netip.AddrPortFrom(nameserver, 53))
	if err != nil {
		return err
	}
	defer conn.Close()
	name, messages := "kubernetes.default.svc."+p.Domain+".", &dns.Conn{Conn: conn}
	var answer *dns.Msg
	err = persist(ctx, conn, func() (err error) {
		if err = messages.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeA)); err == nil {
			answer, err = messages.ReadMsg()
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, record := range answer.Answer {
		if a, ok := record.(*dns.A); ok && a.A.Equal(p.apiAddress().AsSlice()) {
			return nil
		}
	}
	return fmt.Errorf("the answer for %s is not %s", name, p.apiAddress())
}

func (p *probe) apiAddress() netip.Addr { return p.Plan.Services.Addr().Next() }

// brief leaves out the addresses, so that one cause reads the same for every peer.
func brief(err error) string {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		err = errSilence
	} else if call, ok := errors.AsType[*os.SyscallError](err); ok {
		err = call.Err
	}
	return err.Error()
}
