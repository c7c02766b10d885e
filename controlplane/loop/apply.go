package loop

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// parallelWrites lets the store commit several writes with one flush.
const parallelWrites = 64

// apply makes a plan's writes, and stops after the first batch in which one fails.
func (r *runner) apply(ctx context.Context, next plan.Plan) (refusal *plan.Refusal, applied bool) {
	for rest := next.Writes; len(rest) > 0; {
		batch := rest[:batchLength(rest)]
		rest = rest[len(batch):]
		failures := r.writeAll(ctx, batch)
		if i := slices.IndexFunc(failures, isRefusal); i >= 0 && ctx.Err() == nil {
			message := failures[i].Error()
			r.record(batch[i].Failed, "{error}", message)
			return &plan.Refusal{Verb: batch[i].Verb, Kind: kindOf(batch[i]), Message: message}, false
		}
		if slices.ContainsFunc(failures, func(err error) bool { return err != nil }) {
			return nil, false
		}
	}
	for _, event := range next.Events {
		r.record(&event)
	}
	return nil, true
}

// batchLength counts the leading writes that share a verb and a kind.
func batchLength(writes []plan.Write) int {
	other := slices.IndexFunc(writes, func(w plan.Write) bool {
		return w.Verb != writes[0].Verb || kindOf(w) != kindOf(writes[0])
	})
	if other < 0 {
		return len(writes)
	}
	return other
}

func kindOf(write plan.Write) string { return view.KeyOf(write.Object).Kind }

// isRefusal tells a refusal from a race lost to another writer.
func isRefusal(err error) bool {
	return err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err)
}

// writeAll starts no further write once one has been refused.
func (r *runner) writeAll(ctx context.Context, batch []plan.Write) []error {
	if len(batch) == 1 {
		return []error{r.write(ctx, batch[0])}
	}
	failures := make([]error, len(batch))
	group, unrefused := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for i, write := range batch {
		if unrefused.Err() != nil {
			break
		}
		group.Go(func() error {
			if failures[i] = r.write(ctx, write); isRefusal(failures[i]) {
				return failures[i]
			}
			return nil
		})
	}
	_ = group.Wait() // each error is in failures
	return append(failures, ctx.Err())
}

func (r *runner) write(ctx context.Context, write plan.Write) error {
	name := write.Object.GetName()
	switch write.Verb {
	case plan.Remember:
		r.View.Put(write.Object)
	case plan.Forget:
		r.View.Remove(view.KeyOf(write.Object))
	default:
		stored, err := r.Writer.Write(ctx, r.controller.Name, write)
		if err != nil {
			return err
		}
		if name == "" {
			name = stored.GetName()
		}
	}
	r.record(write.Done, "{name}", name)
	return nil
}

func (r *runner) record(event *plan.Event, replacements ...string) {
	if event == nil {
		return
	}
	r.Events.Record(corev1.EventSource{Component: r.controller.Name}, event.About.(runtime.Object),
		event.Type, event.Reason, strings.NewReplacer(replacements...).Replace(event.Message))
}
