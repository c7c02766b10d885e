package recorder

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/connrotation"

	"coracle/cli/dashboard/scene"
	"coracle/internal/wakeup"
)

// framePeriod gathers a burst of changes into one update.
const framePeriod = 30 * time.Millisecond

// A session watches the cluster until the server is lost. The next one lists everything
// afresh, on new connections: those to a server that lost power only hang.
type session struct {
	*follower
	changed wakeup.Signal

	mu     sync.Mutex
	events []scene.Entry
}

type follower struct {
	*Recorder
	client    *kubernetes.Clientset
	dialer    *connrotation.Dialer
	namespace string
	// told holds the count at which each event was last put on the timeline.
	told sync.Map
}

// Start returns once the first scene is in, and follows the namespace, or with "" all, until ctx ends.
// The config is changed so that its connections are dropped when the server is lost.
func Start(ctx context.Context, config *rest.Config, namespace string) (*Recorder, error) {
	f := &follower{Recorder: newRecorder(), namespace: namespace, dialer: connrotation.NewDialer(new(net.Dialer).DialContext)}
	config.Dial, config.QPS = f.dialer.DialContext, -1
	own := rest.CopyConfig(config)
	own.ContentType = runtime.ContentTypeProtobuf
	var err error
	if f.client, err = kubernetes.NewForConfig(own); err != nil {
		return nil, err
	}
	shown, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		err := f.watch(ctx, func() { close(shown) })
		select {
		case <-shown:
			f.persist(ctx, err)
		default:
			failed <- err
		}
	}()
	select {
	case <-shown:
		return f.Recorder, nil
	case err := <-failed:
		return nil, fmt.Errorf("read the cluster at %s: %w", config.Host, err)
	}
}

// watch calls shown after its first scene, and returns the cause of its end.
func (f *follower) watch(ctx context.Context, shown func()) error {
	ctx, end := context.WithCancelCause(ctx)
	defer f.dialer.CloseAll()
	defer end(nil)
	go func() { end(f.keepInTouch(ctx)) }()
	s := &session{follower: f, changed: wakeup.New()}
	stores, hidden, err := s.inform(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	go f.measure(ctx)
	for first := true; ; first = false {
		var objects []any
		for _, store := range stores {
			objects = append(objects, store.List()...)
		}
		if f.show(scene.Of(objects), s.takeEvents()); first {
			f.setStatus(Status{Hidden: hidden})
			shown()
		}
		time.Sleep(framePeriod)
		select {
		case <-s.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// inform returns a filled store for each resource that the user may see, and the names of the others.
func (s *session) inform(ctx context.Context) (stores []cache.Store, hidden []string, err error) {
	core, apps := s.client.CoreV1().RESTClient(), s.client.AppsV1().RESTClient()
	var synced []cache.DoneChecker
	for _, source := range []struct {
		client              rest.Interface
		namespace, resource string
		object              runtime.Object
	}{
		{core, s.namespace, "pods", &corev1.Pod{}},
		{core, "", "nodes", &corev1.Node{}},
		{core, s.namespace, "events", &corev1.Event{}},
		{core, s.namespace, "replicationcontrollers", &corev1.ReplicationController{}},
		{apps, s.namespace, "deployments", &appsv1.Deployment{}},
		{apps, s.namespace, "replicasets", &appsv1.ReplicaSet{}},
		{apps, s.namespace, "statefulsets", &appsv1.StatefulSet{}},
		{apps, s.namespace, "daemonsets", &appsv1.DaemonSet{}},
		{apps, s.namespace, "controllerrevisions", &appsv1.ControllerRevision{}},
		{s.client.BatchV1().RESTClient(), s.namespace, "jobs", &batchv1.Job{}},
	} {
		lister := cache.NewListWatchFromClient(source.client, source.resource, source.namespace, fields.Everything())
		if _, err := lister.ListWithContext(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsForbidden(err) && source.resource != "pods" {
			hidden = append(hidden, source.resource)
			continue
		} else if err != nil {
			return nil, nil, err
		}
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{ListerWatcher: lister, ObjectType: source.object, Handler: s})
		go informer.RunWithContext(ctx)
		if synced = append(synced, informer.HasSyncedChecker()); source.resource != "events" {
			stores = append(stores, store)
		}
	}
	cache.WaitFor(ctx, "", synced...)
	return stores, hidden, nil
}

func (s *session) OnUpdate(_, object any) { s.OnAdd(object, false) }

func (s *session) OnAdd(object any, listed bool) {
	defer s.changed.Raise()
	event, isEvent := object.(*corev1.Event)
	if !isEvent {
		return
	}
	if last, _ := s.told.Swap(event.UID, event.Count); last == event.Count {
		return
	}
	entry := scene.EntryOf(event)
	if listed {
		entry.At = slices.MaxFunc([]time.Time{event.CreationTimestamp.Time, event.LastTimestamp.Time}, time.Time.Compare).UnixMilli()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, entry)
}

func (s *session) OnDelete(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	if event, isEvent := object.(*corev1.Event); isEvent {
		s.told.Delete(event.UID)
	}
	s.changed.Raise()
}

func (s *session) takeEvents() []scene.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	s.events = nil
	slices.SortStableFunc(events, func(a, b scene.Entry) int { return int(a.At - b.At) })
	return events
}
