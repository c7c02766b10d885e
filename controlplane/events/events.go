// Package events stores Events in the background, folding repeats into a count.
// Recording never blocks; under a flood, events are dropped.
package events

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"

	"coracle/controlplane/plan"
)

// delay keeps an event's write behind the pod start that it tells of.
const delay = 150 * time.Millisecond

// Recorder takes events from the controllers and the agents.
type Recorder struct {
	broadcaster record.EventBroadcaster
	ctx         context.Context
}

// Start returns a recorder that works until ctx ends.
func Start(ctx context.Context, writer plan.Writer) *Recorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(sink{ctx, writer})
	return &Recorder{broadcaster, ctx}
}

// Record queues an event about an object, or about an ObjectReference.
func (r *Recorder) Record(source corev1.EventSource, about runtime.Object, eventType, reason, message string) {
	if r.ctx.Err() == nil { // afterwards the library logs each one as an error
		r.broadcaster.NewRecorder(scheme.Scheme, source).Event(about, eventType, reason, message)
	}
}

type sink struct {
	ctx    context.Context
	writer plan.Writer
}

func (s sink) Create(event *corev1.Event) (*corev1.Event, error) { return s.write(plan.Create, event) }
func (s sink) Update(event *corev1.Event) (*corev1.Event, error) { return s.write(plan.Update, event) }

// Patch is given the whole new event too, and nobody else writes it.
func (s sink) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) { return s.Update(event) }

func (s sink) write(verb plan.Verb, event *corev1.Event) (*corev1.Event, error) {
	time.Sleep(min(delay, time.Until(event.LastTimestamp.Add(delay))))
	event = event.DeepCopy()
	event.ResourceVersion = ""
	stored, err := s.writer.Write(s.ctx, event.Source.Component, plan.Write{Verb: verb, Object: event})
	if err != nil {
		return nil, err
	}
	return stored.(*corev1.Event), nil
}
