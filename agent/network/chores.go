package network

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/mdlayher/netlink"

	"coracle/agent/network/balance"
	"coracle/agent/network/firewall"
	"coracle/agent/network/flows"
	"coracle/agent/network/ruleset"
)

// chore is a set of jobs that Run does in the background.
type chore uint32

const (
	choreRoutes chore = 1 << iota
	choreRules
	choreRewrite
	choreHealthChecks
	choreFlows
	choreHandshakes
	choreFirewall
	chorePolicies
)

const (
	// gather lets a burst of changes, such as many pods starting, cost one pass.
	gather = 200 * time.Millisecond
	// retry is the pause after a pass that failed.
	retry = time.Second
)

func (n *Network) schedule(c chore) {
	n.due.Or(uint32(c))
	n.wake.Raise()
}

func (n *Network) routingChanged(m *netlink.Message) {
	if !n.harmless(m) {
		n.schedule(choreRoutes)
	}
}

func (n *Network) rulesChanged(m *netlink.Message) {
	n.schedule(choreFirewall)
	if ruleset.Concerns(m, ruleset.TableName) {
		n.schedule(choreRewrite)
	}
	if ruleset.Concerns(m, ruleset.PolicyTableName) {
		n.guard.restore()
	}
}

// attempt changes the kernel, if it is ours to change, and leaves a chore if that fails. The caller holds mu.
func (n *Network) attempt(c chore, change func() error) error {
	if !n.complete || n.stopped {
		return nil
	}
	err := change()
	if err != nil {
		n.schedule(c)
	}
	return err
}

func (n *Network) doChores(ctx context.Context) {
	var blocker, failure string
	for pause := gather; ; {
		select {
		case <-ctx.Done():
			return
		case <-n.wake:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		due := chore(n.due.Swap(0))
		err := n.repair(due)
		if due&chorePolicies != 0 {
			err = errors.Join(err, n.guard.change(func() {}))
		}
		if due&choreFlows != 0 {
			err = errors.Join(err, n.clearFlows())
		}
		if due&choreHandshakes != 0 {
			err = errors.Join(err, n.clearHandshakes())
		}
		if due&choreFirewall != 0 {
			err = errors.Join(err, n.checkFirewall(&blocker))
		}
		if err == nil {
			pause, failure = gather, ""
		} else if pause = retry; err.Error() != failure {
			failure = err.Error()
			n.log.Warn("cannot bring the network up to date; trying again", "error", err)
		}
	}
}

func (n *Network) repair(due chore) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var errs []error
	if due&choreRoutes != 0 {
		errs = append(errs, n.attempt(choreRoutes, n.syncRoutes))
	}
	if due&choreRewrite != 0 {
		n.log.Info("restoring the nftables table, which another program has changed", "table", ruleset.TableName)
		n.rules.Distrust()
	}
	if due&(choreRules|choreRewrite) != 0 {
		errs = append(errs, n.attempt(choreRules, n.syncRules))
	}
	if due&choreHealthChecks != 0 {
		errs = append(errs, n.attempt(choreHealthChecks, n.health.Open))
	}
	return errors.Join(errs...)
}

// clearFlows reads all of the kernel's connections, so it must not hold up Apply.
func (n *Network) clearFlows() error {
	n.mu.Lock()
	suspects := n.suspects
	n.suspects = flows.Suspects{}
	n.mu.Unlock()
	err := flows.Clear(n.plan, suspects, func(key balance.Key) *balance.Frontend {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.frontends.Get(key)
	})
	if err != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		maps.Copy(n.suspects, suspects)
		n.schedule(choreFlows)
	}
	return err
}

func (n *Network) clearHandshakes() error {
	n.mu.Lock()
	silent := n.peersThat(func(p peer) bool { return !p.ready })
	n.mu.Unlock()
	err := flows.ClearUnanswered(silent)
	if err != nil {
		n.schedule(choreHandshakes)
	}
	return err
}

func (n *Network) checkFirewall(last *string) error {
	blocker, err := firewall.Check(n.plan.Cluster)
	if err != nil {
		n.schedule(choreFirewall)
		return err
	}
	if blocker == *last {
		return nil
	}
	*last = blocker
	if blocker != "" {
		n.log.Warn("the host's firewall is in the way", "cause", blocker)
	}
	if n.config.OnBlocked != nil {
		n.config.OnBlocked(blocker)
	}
	return nil
}
