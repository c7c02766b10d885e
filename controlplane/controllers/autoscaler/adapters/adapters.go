// Package adapters brings the custom and external metrics that autoscalers name into the
// view. An adapter can only be asked, so each such autoscaler's are read on a period.
package adapters

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"coracle/controlplane/controllers/scalable"
	"coracle/controlplane/view"
)

const period = 15 * time.Second

// Answers holds what the adapters last said for one autoscaler. Its name is the autoscaler's key.
type Answers struct {
	metav1.ObjectMeta
	// ByQuery is keyed by what Query returns.
	ByQuery map[string]Answer
	Asked   time.Time
}

// An Answer is a list of values, in the form that both metrics APIs share, or an error.
type Answer struct {
	Items []Item `json:"items"`
	Err   error  `json:"-"`
}

// An Item is one value. An external metric's describes no object.
type Item struct {
	DescribedObject struct{ Name string } `json:"describedObject"`
	Value           resource.Quantity     `json:"value"`
}

// Get decodes the answer to a GET of a path of the API.
type Get func(ctx context.Context, path string, into any) error

// Run keeps the Answers of each autoscaler that needs them, until ctx ends.
func Run(ctx context.Context, cluster *view.View, get Get) {
	due := workqueue.NewTypedDelayingQueue[view.Key]()
	tracker := cluster.Track([]string{view.KindOf[*autoscalingv2.HorizontalPodAutoscaler]()}, due.Add)
	defer tracker.Close()
	context.AfterFunc(ctx, due.ShutDown)
	var readers sync.WaitGroup
	defer readers.Wait()
	for key, closed := due.Get(); !closed; key, closed = due.Get() {
		readers.Go(func() {
			defer due.Done(key)
			var queries []string
			tracker.Read(key, func(r *view.Reader) { queries = queriesOf(r, key) })
			if answers := refresh(ctx, cluster, get, key.String(), queries); answers != nil {
				due.AddAfter(key, time.Until(answers.Asked.Add(period)))
			}
		})
	}
}

// queriesOf returns them sorted, each once.
func queriesOf(r *view.Reader, key view.Key) (queries []string) {
	hpa := view.Get[*autoscalingv2.HorizontalPodAutoscaler](r, key.Namespace, key.Name)
	if hpa == nil {
		return nil
	}
	for _, metric := range hpa.Spec.Metrics {
		if !Serves(metric) {
			continue
		}
		ref := hpa.Spec.ScaleTargetRef
		if workload := scalable.Find(r, ref.APIVersion, ref.Kind, hpa.Namespace, ref.Name); workload != nil {
			if query, err := Query(r, hpa.Namespace, workload.Selector, metric); err == nil {
				queries = append(queries, query)
			}
		}
	}
	slices.Sort(queries)
	return slices.Compact(queries)
}

// refresh asks again if the answers are old, or are to other queries.
func refresh(ctx context.Context, cluster *view.View, get Get, name string, queries []string) *Answers {
	switch last := view.Lookup[*Answers](cluster, "", name); {
	case len(queries) == 0:
		if last != nil {
			cluster.Remove(view.KeyOf(last))
		}
		return nil
	case last != nil && time.Since(last.Asked) < period && slices.Equal(slices.Sorted(maps.Keys(last.ByQuery)), queries):
		return last
	}
	answers := &Answers{ObjectMeta: metav1.ObjectMeta{Name: name}, ByQuery: map[string]Answer{}, Asked: time.Now()}
	for _, query := range queries {
		var answer Answer
		answer.Err = get(ctx, query, &answer)
		answers.ByQuery[query] = answer
	}
	cluster.Put(answers)
	return answers
}
