package dns

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	// maxForwards bounds the queries that wait for an upstream, and so also a forwarding loop.
	maxForwards = 1024
	// patience is less than the 5 s after which clients give up on a server.
	patience = 4 * time.Second
	// stagger is how long an upstream has before the next one is asked too.
	stagger = 500 * time.Millisecond
	// outagePatience replaces patience while no upstream answers anything.
	outagePatience = 250 * time.Millisecond
)

// Forwarder looks up the names outside the cluster.
type Forwarder struct {
	// Upstreams returns the servers to ask, best first.
	Upstreams func() []netip.AddrPort

	waiting   atomic.Int32
	answers   atomic.Uint64
	outage    atomic.Bool
	exchanges sync.WaitGroup
}

// complete adds to the reply what the upstreams say of a name.
func (f *Forwarder) complete(ctx context.Context, reply, query *dns.Msg, name, transport string) {
	outgoing := new(dns.Msg).SetQuestion(name, query.Question[0].Qtype)
	outgoing.CheckingDisabled = query.CheckingDisabled
	opt := query.IsEdns0()
	outgoing.SetEdns0(udpSize, opt != nil && opt.Do())
	upstreams, aliased := f.Upstreams(), len(reply.Answer) > 0
	if len(upstreams) == 0 {
		// There is no outside. To say so ends a look-up at once, while musl waits 5 s on a failure.
		if !aliased {
			reply.Rcode = dns.RcodeNameError
		}
		return
	}
	got := f.ask(ctx, outgoing, upstreams, transport)
	if got == nil {
		// An alias is worth having even without its target's address.
		if !aliased {
			reply.Rcode = dns.RcodeServerFailure
		}
		return
	}
	reply.Rcode, reply.Truncated = got.Rcode, got.Truncated
	reply.Answer, reply.Ns = append(reply.Answer, got.Answer...), got.Ns
	reply.Extra = slices.DeleteFunc(got.Extra, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT })
}

// ask returns an upstream's reply, or nil. In an outage it gives up early, but
// the query runs on, so that the first reply ends the outage however slow it is.
func (f *Forwarder) ask(ctx context.Context, query *dns.Msg, upstreams []netip.AddrPort, transport string) *dns.Msg {
	if f.waiting.Add(1) > maxForwards {
		f.waiting.Add(-1)
		return nil
	}
	var giveUp <-chan time.Time
	if f.outage.Load() {
		giveUp = time.After(outagePatience)
	}
	result := make(chan *dns.Msg, 1)
	f.exchanges.Go(func() {
		defer f.waiting.Add(-1)
		before := f.answers.Load()
		got := f.race(ctx, query, upstreams, transport)
		if got != nil {
			f.answers.Add(1)
		}
		f.outage.Store(f.answers.Load() == before)
		result <- got
	})
	select {
	case got := <-result:
		return got
	case <-giveUp:
		return nil
	}
}

// race asks the upstreams in turn, without giving up on the earlier ones, and
// goes round twice, since a datagram may be lost. A reply that reports a failure
// counts only if none is better.
func (f *Forwarder) race(ctx context.Context, query *dns.Msg, upstreams []netip.AddrPort, transport string) (best *dns.Msg) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	queue := slices.Repeat(upstreams, 2)
	replies := make(chan *dns.Msg, len(queue))
	for pending := 0; len(queue) > 0 || pending > 0; {
		var next <-chan time.Time
		if len(queue) > 0 {
			upstream := queue[0]
			queue, pending, next = queue[1:], pending+1, time.After(stagger)
			f.exchanges.Go(func() { replies <- exchange(ctx, query.Copy(), upstream, transport) })
		}
		select {
		case got := <-replies:
			pending--
			if got != nil && (got.Rcode == dns.RcodeSuccess || got.Rcode == dns.RcodeNameError) {
				return got
			} else if got != nil && got.Rcode <= dns.RcodeRefused {
				best = got
			}
		case <-next:
		}
	}
	return best
}

func exchange(ctx context.Context, query *dns.Msg, upstream netip.AddrPort, transport string) *dns.Msg {
	client := dns.Client{Net: transport, Timeout: patience}
	conn, err := client.DialContext(ctx, upstream.String())
	if err != nil {
		return nil
	}
	defer conn.Close()
	// The library heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	got, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	if err != nil {
		return nil
	}
	return got
}
