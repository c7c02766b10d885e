// Package retry repeats an attempt to reach a server until it works or is refused.
package retry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

const (
	firstWait, lastWait = 10 * time.Millisecond, 500 * time.Millisecond
	// An attempt that lasts this long has worked for a while, so its failure starts afresh.
	worked = 4 * time.Second
)

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refusal marks a failure that trying again will not cure.
func Refusal(err error) error { return refusal{err} }

// Refused says whether err is or wraps a Refusal.
func Refused(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}

// Until calls try until it succeeds, is refused or ctx ends. It logs each new cause once.
// Goal follows the word "cannot".
func Until(ctx context.Context, log *slog.Logger, goal string, try func() error) error {
	var lastCause string
	for wait := firstWait; ; wait = min(wait*3/2, lastWait) {
		began := time.Now()
		err := try()
		if err == nil {
			return nil
		}
		if Refused(err) || ctx.Err() != nil {
			return fmt.Errorf("cannot %s: %w", goal, errors.Join(ctx.Err(), err))
		}
		if time.Since(began) > worked {
			wait, lastCause = firstWait, ""
		}
		if err.Error() != lastCause {
			lastCause = err.Error()
			log.Warn("cannot "+goal+"; trying again", "cause", err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
