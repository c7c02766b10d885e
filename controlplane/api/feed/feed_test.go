package feed

import (
	"fmt"
	"log/slog"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/reports"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

func TestAFeedThatFellBehindACompactionStartsAfresh(t *testing.T) {
	ctx := t.Context()
	check := func(_ any, err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	etcd, err := store.Open(ctx, slog.Default(), t.TempDir())
	check(nil, err)
	var running sync.WaitGroup
	t.Cleanup(func() { running.Wait(); etcd.Close() })
	cluster := view.New(&reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: "n1"}})
	feed, err := New(ctx, etcd, cluster)
	check(nil, err)
	put := func(name string) {
		meta := metav1.ObjectMeta{Namespace: "a", Name: name, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "test"}}}
		encoded, err := runtime.Encode(feed.sources["secrets"].codec, &corev1.Secret{ObjectMeta: meta})
		check(nil, err)
		check(etcd.Client().Put(ctx, "/registry/secrets/a/"+name, string(encoded)))
	}
	put("gone")
	check(nil, feed.load(ctx))
	check(etcd.Client().Delete(ctx, "/registry/secrets/a/gone"))
	put("missed")
	put("missed")
	check(nil, etcd.Compact(ctx, etcd.Revision()))

	running.Go(func() { check(nil, etcd.Run(ctx)) })
	// The journal has to be past the gap too, or the feed would only wait for it.
	for {
		check(etcd.Client().Put(ctx, "/registry/events/a/e", "never decoded"))
		if _, err := etcd.Changes(ctx, feed.revision); err != nil {
			break
		}
	}
	running.Go(func() { check(nil, feed.Run(ctx)) })
	put("new")
	check(etcd.Client().Put(ctx, "/registry/events/a/e", "never decoded"))
	check(nil, cluster.WaitFor(ctx, etcd.Revision()))
	cluster.Read(func(r *view.Reader) {
		var got []string
		for _, secret := range view.All[*corev1.Secret](r) {
			got = append(got, fmt.Sprint(secret.Name, secret.ManagedFields))
		}
		if fmt.Sprint(got) != "[missed[] new[]]" || view.Get[*reports.Silence](r, "", "n1") == nil {
			t.Errorf("got %v, want the two stored Secrets without managed fields, and the report kept", got)
		}
	})
}
