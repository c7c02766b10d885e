package link

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/agent/network/isolation"
	"coracle/internal/wakeup"
	"coracle/proto"
)

// Table is the node's copy of what the server sends it. Each part has a channel
// that receives a value when the part has changed, and after every full update,
// so that a slow consumer of one part never holds up another.
type Table struct {
	PodsChanged, RoutesChanged, PoliciesChanged, ArchivesChanged, DiscardedChanged wakeup.Signal

	mu        sync.RWMutex
	settings  *proto.Settings
	objects   map[string]any // pods and what they refer to, by key
	pods      map[types.UID]struct{}
	shared    map[string]*proto.Entry              // all else, by key
	services  map[string]map[string]*proto.Service // by namespace, then key
	peers     atomic.Int64                         // how many shared holds; heartbeats read it without the lock
	ingresses map[string]*proto.Entry              // those of shared
	routes    Routes
	policies  isolation.Update
	awaited   uint64 // the last update whose confirmation the server waits for
}

// Routes holds the Service and peer rows that changed, by key. Nil is a removal.
type Routes struct {
	// Full says that these are all the rows.
	Full     bool
	Services map[string]*proto.Service
	Peers    map[string]*proto.Peer
}

func newRoutes(full bool) Routes {
	return Routes{full, map[string]*proto.Service{}, map[string]*proto.Peer{}}
}

func newTable() *Table {
	return &Table{PodsChanged: wakeup.New(), RoutesChanged: wakeup.New(), PoliciesChanged: wakeup.New(), ArchivesChanged: wakeup.New(), DiscardedChanged: wakeup.New()}
}

func (t *Table) apply(update *proto.Update) error {
	decoded := make([]any, len(update.GetEntries()))
	for i, entry := range update.GetEntries() {
		var err error
		if decoded[i], err = decode(entry); err != nil {
			return fmt.Errorf("read %s from the server: %w", entry.GetKey(), err)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if update.GetSequence() == 1 {
		t.settings, t.routes, t.policies = update.GetSettings(), newRoutes(true), newPolicies(true)
		t.objects, t.pods = map[string]any{}, map[types.UID]struct{}{}
		t.ingresses, t.awaited = map[string]*proto.Entry{}, 0
		t.peers.Store(0)
		t.shared, t.services = map[string]*proto.Entry{}, map[string]map[string]*proto.Service{}
		for _, changed := range []wakeup.Signal{t.PodsChanged, t.RoutesChanged, t.PoliciesChanged, t.ArchivesChanged, t.DiscardedChanged} {
			changed.Raise()
		}
	}
	if !update.GetUnawaited() {
		t.awaited = update.GetSequence()
	}
	for i, entry := range update.GetEntries() {
		if decoded[i] != nil && entry.GetNetworkPolicy() == nil || t.objects[entry.GetKey()] != nil {
			t.setObject(entry.GetKey(), decoded[i])
		} else {
			t.setShared(entry, decoded[i])
		}
	}
	return nil
}

// decode returns nil for an entry that holds no API object.
func decode(entry *proto.Entry) (any, error) {
	into := func(object interface{ Unmarshal([]byte) error }, data []byte) (any, error) {
		return object, object.Unmarshal(data)
	}
	switch value := entry.GetValue().(type) {
	case *proto.Entry_Pod:
		return into(&corev1.Pod{}, value.Pod)
	case *proto.Entry_ConfigMap:
		return into(&corev1.ConfigMap{}, value.ConfigMap)
	case *proto.Entry_Secret:
		return into(&corev1.Secret{}, value.Secret)
	case *proto.Entry_Volume:
		return into(&corev1.PersistentVolume{}, value.Volume)
	case *proto.Entry_NetworkPolicy:
		return into(&networkingv1.NetworkPolicy{}, value.NetworkPolicy)
	}
	return nil, nil
}

func (t *Table) setObject(key string, object any) {
	if old, isPod := t.objects[key].(*corev1.Pod); isPod {
		delete(t.pods, old.UID)
		t.policies.Pods[string(old.UID)] = nil
	}
	if pod, isPod := object.(*corev1.Pod); isPod {
		t.pods[pod.UID] = struct{}{}
		t.policies.Pods[string(pod.UID)] = pod
	}
	if t.objects[key] = object; object == nil {
		delete(t.objects, key)
	}
	t.PodsChanged.Raise()
}

func (t *Table) setShared(entry *proto.Entry, decoded any) {
	key, known := entry.GetKey(), entry
	if was, is := t.shared[key].GetPeer() != nil, entry.GetPeer() != nil; is && !was {
		t.peers.Add(1)
	} else if was && !is {
		t.peers.Add(-1)
	}
	if entry.GetValue() == nil {
		known = t.shared[key]
		delete(t.shared, key)
	} else {
		t.shared[key] = entry
	}
	t.setPolicyRow(entry, known, decoded)
	switch value := known.GetValue().(type) {
	case *proto.Entry_Service:
		t.indexService(value.Service.GetNamespace(), key, entry.GetService())
		t.routes.Services[key] = entry.GetService()
		t.RoutesChanged.Raise()
	case *proto.Entry_Peer:
		t.routes.Peers[key] = entry.GetPeer()
		t.RoutesChanged.Raise()
	case *proto.Entry_Ingress:
		if t.ingresses[key] = entry; entry.GetValue() == nil {
			delete(t.ingresses, key)
		}
		t.RoutesChanged.Raise()
	case *proto.Entry_Archive:
		t.ArchivesChanged.Raise()
	case *proto.Entry_DiscardedVolume:
		t.DiscardedChanged.Raise()
	case nil: // it came and went between two updates, and the server awaits a confirmation all the same
		t.RoutesChanged.Raise()
	}
}

func (t *Table) indexService(namespace, key string, service *proto.Service) {
	if t.services[namespace] == nil {
		t.services[namespace] = map[string]*proto.Service{}
	}
	if t.services[namespace][key] = service; service == nil {
		if delete(t.services[namespace], key); len(t.services[namespace]) == 0 {
			delete(t.services, namespace)
		}
	}
}

// Settings is nil until the first update.
func (t *Table) Settings() *proto.Settings {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.settings
}

// TakeRoutes returns what changed since it was last called, and the number for ReportApplied.
func (t *Table) TakeRoutes() (routes Routes, sequence uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	routes, t.routes = t.routes, newRoutes(false)
	return routes, t.awaited
}

// Services implements assignment.Cluster.
func (t *Table) Services(namespace string) []*proto.Service {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.SortedFunc(maps.Values(t.services[namespace]), func(a, b *proto.Service) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

// Archives returns the image archives, oldest first.
func (t *Table) Archives() []*proto.Archive {
	return slices.SortedFunc(slices.Values(column(t, (*proto.Entry).GetArchive)), func(a, b *proto.Archive) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
}

// DiscardedVolumes returns the volumes whose folders are to be removed.
func (t *Table) DiscardedVolumes() []string { return column(t, (*proto.Entry).GetDiscardedVolume) }

func column[T comparable](t *Table, get func(*proto.Entry) T) (values []T) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var absent T
	for _, entry := range t.shared {
		if value := get(entry); value != absent {
			values = append(values, value)
		}
	}
	return values
}

func (t *Table) holdsPod(uid types.UID) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	_, held := t.pods[uid]
	return held
}

// Assignments returns each pod with what it refers to.
func (t *Table) Assignments() map[types.UID]assignment.Assignment {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return assignmentsOf(t.objects)
}
