package api_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"coracle/controlplane/plan"
	"coracle/internal/must"
)

// Watches share each change, though they start at different times and select differently.
func TestEveryWatchAddsUpToItsList(t *testing.T) {
	c, ctx, random := start(t), t.Context(), rand.New(rand.NewPCG(3, 4))
	configMaps, live := c.CoreV1().ConfigMaps("default"), map[string]*corev1.ConfigMap{}
	watches := map[watch.Interface]metav1.ListOptions{}
	for i := range 300 {
		name, labels := fmt.Sprint("m", random.IntN(8)), map[string]string{"colour": []string{"red", "blue"}[random.IntN(2)], "step": fmt.Sprint(i)}
		switch old := live[name]; {
		case old == nil:
			live[name] = write(c, plan.Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: labels}})
		case random.IntN(4) == 0:
			must.Do(configMaps.Delete(ctx, name, metav1.DeleteOptions{}))
			delete(live, name)
		default:
			old.Labels = labels
			live[name] = write(c, plan.Update, old)
		}
		if i%8 == 0 {
			options := []metav1.ListOptions{{}, {LabelSelector: "colour=red"}, {FieldSelector: "metadata.name!=m1"}}[random.IntN(3)]
			watches[must.Get(configMaps.Watch(ctx, options))] = options
		}
	}
	write(c, plan.Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "the-end", Labels: map[string]string{"colour": "red"}}})
	var readers sync.WaitGroup
	for changes, options := range watches {
		readers.Go(func() {
			got, want := map[string]string{}, map[string]string{}
			for _, object := range must.Get(configMaps.List(ctx, options)).Items {
				want[object.Name] = object.ResourceVersion
			}
			for got["the-end"] == "" {
				event := <-changes.ResultChan()
				object := event.Object.(*corev1.ConfigMap)
				if known := got[object.Name] != ""; known == (event.Type == watch.Added) {
					t.Errorf("%v: %s %s, though known is %v", options, event.Type, object.Name, known)
				}
				if got[object.Name] = object.ResourceVersion; event.Type == watch.Deleted {
					delete(got, object.Name)
				}
			}
			if !maps.Equal(got, want) {
				t.Errorf("%v: the watch says %v, and the list %v", options, got, want)
			}
		})
	}
	readers.Wait()
}
