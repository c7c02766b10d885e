// Package chaos runs a seeded series of faults against a cluster while it calls
// the cluster's Services, and measures what each fault costs. It breaks one
// thing at a time, and mends it before it goes on or returns.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
)

// Kind is one way to break something.
type Kind struct {
	Name    string
	Targets []string
	Break   func(ctx context.Context, target string) error
	// Mend undoes Break, and is safe after one that failed half way. It is nil
	// for a fault that the cluster must mend by itself.
	Mend func(ctx context.Context, target string) error
	// Cure is the word for Mend in the timeline.
	Cure string
	// Back says whether a mended target works again. It is nil where the API shows that.
	Back func(ctx context.Context, target string) bool
}

// Fault is a kind and its target.
type Fault struct {
	Kind   Kind
	Target string
}

func (f Fault) String() string { return f.Kind.Name + " " + f.Target }

// Select keeps the named kinds, or all if none is named. If hosts are named, it
// keeps only those as the targets of hosts' faults.
func Select(kinds []Kind, names, hosts []string) ([]Kind, error) {
	var known, knownHosts []string
	for _, kind := range kinds {
		if known = append(known, kind.Name); kind.Name != killPod {
			knownHosts = append(knownHosts, kind.Targets...)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no fault %q here; there are %s", name, strings.Join(known, ", "))
		}
	}
	for _, host := range hosts {
		if !slices.Contains(knownHosts, host) {
			return nil, fmt.Errorf("there is no host %q; see `kubectl get nodes`", host)
		}
	}
	var selected []Kind
	for _, kind := range kinds {
		if len(names) > 0 && !slices.Contains(names, kind.Name) {
			continue
		}
		if len(hosts) > 0 && kind.Name != killPod {
			kind.Targets = slices.DeleteFunc(slices.Clone(kind.Targets), func(target string) bool { return !slices.Contains(hosts, target) })
		}
		if len(kind.Targets) > 0 {
			selected = append(selected, kind)
		} else if len(names) > 0 {
			return nil, fmt.Errorf("%s has nothing to act on; leave it out of --kinds", kind.Name)
		}
	}
	if len(selected) == 0 {
		return nil, errors.New("there is nothing to break")
	}
	return selected, nil
}

// Schedule is an endless series of faults that depends only on its arguments.
// It deals the kinds like cards, so that a short run meets each of them.
func Schedule(seed uint64, kinds []Kind) iter.Seq[Fault] {
	return func(yield func(Fault) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		for {
			for _, i := range random.Perm(len(kinds)) {
				targets := slices.Sorted(slices.Values(kinds[i].Targets))
				if !yield(Fault{kinds[i], targets[random.IntN(len(targets))]}) {
					return
				}
			}
		}
	}
}
