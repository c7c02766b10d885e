package quota

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	library "k8s.io/apiserver/pkg/quota/v1"

	"coracle/controlplane/admission"
	"coracle/controlplane/view"
)

// tallyLife bounds how long a tally can miss a write that was admitted before its quota existed.
const tallyLife = time.Second

// Ledger admits writes one at a time. It reads no quota's status, which lags.
type Ledger struct {
	view    *view.View
	catchUp func(context.Context) error

	mu      sync.Mutex
	pending map[*reservation]struct{}
	tallies map[types.UID]tally
}

// A reservation is an object that was admitted, and whose write has not ended.
type reservation struct {
	of     schema.GroupResource
	object view.Object
}

// A tally is a quota whose status holds its last count plus all admitted since, which is never
// less than what is used. Only a write that does not fit under it costs another count.
type tally struct {
	quota   corev1.ResourceQuota
	counted time.Time
}

// NewLedger returns a ledger. CatchUp must wait until the view holds every write that has ended.
func NewLedger(cluster *view.View, catchUp func(context.Context) error) *Ledger {
	return &Ledger{view: cluster, catchUp: catchUp, pending: map[*reservation]struct{}{}, tallies: map[types.UID]tally{}}
}

// Reserve refuses a write that would exceed a quota, or holds its share until the write ends.
func (l *Ledger) Reserve(ctx context.Context, a apiadmission.Attributes) error {
	quotas, e := l.quotasOver(a)
	if len(quotas) == 0 {
		return nil
	}
	held := &reservation{e.GroupResource(), a.GetObject().DeepCopyObject().(view.Object)}
	if err := l.reserve(ctx, a, e, quotas, held); err != nil {
		return err
	}
	admission.Hold(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.pending, held)
	})
	return nil
}

func (l *Ledger) quotasOver(a apiadmission.Attributes) (quotas []*corev1.ResourceQuota, e evaluator) {
	of := a.GetResource().GroupResource()
	if a.GetNamespace() == "" || a.GetSubresource() != "" || of.Resource == "events" && (of.Group == "" || of.Group == "events.k8s.io") {
		return nil, e
	}
	l.view.Read(func(r *view.Reader) { quotas = view.InNamespace[*corev1.ResourceQuota](r, a.GetNamespace()) })
	if len(quotas) == 0 {
		return nil, e
	}
	e = evaluatorOf(of)
	return slices.DeleteFunc(quotas, func(quota *corev1.ResourceQuota) bool { return !e.Handles(a) || !e.limitedBy(quota) }), e
}

func (l *Ledger) reserve(ctx context.Context, a apiadmission.Attributes, e evaluator, quotas []*corev1.ResourceQuota, held *reservation) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.GetOperation() == apiadmission.Update && !grows(a, e, quotas) {
		return nil
	}
	maps.DeleteFunc(l.tallies, func(_ types.UID, t tally) bool { return e.now.Sub(t.counted) > tallyLife })
	after, err := resourcequota.CheckRequest(l.tallied(quotas), a, e, nil)
	if err != nil {
		if err := l.recount(ctx, quotas, e.now); err != nil {
			return err
		}
		after, err = resourcequota.CheckRequest(l.tallied(quotas), a, e, nil)
	}
	if err != nil || a.IsDryRun() {
		return err
	}
	for _, quota := range after {
		l.tallies[quota.UID] = tally{quota, l.tallies[quota.UID].counted}
	}
	l.pending[held] = struct{}{}
	return nil
}

// grows reports whether an update uses more of some quota. One that does not always passes,
// so that a pod from before its quota can still lose a label or a finalizer.
func grows(a apiadmission.Attributes, e evaluator, quotas []*corev1.ResourceQuota) bool {
	return slices.ContainsFunc(quotas, func(quota *corev1.ResourceQuota) bool {
		return !library.IsZero(growth(quota, e.GroupResource(), a.GetObject().(view.Object), a.GetOldObject().(view.Object), e.now))
	})
}

func growth(quota *corev1.ResourceQuota, of schema.GroupResource, object, old view.Object, now time.Time) corev1.ResourceList {
	return library.SubtractWithNonNegativeResult(charge(quota, of, object, now), charge(quota, of, old, now))
}

// tallied returns the quotas with their tallies. One that has none gets no usage, which fails the check.
func (l *Ledger) tallied(quotas []*corev1.ResourceQuota) (tallied []corev1.ResourceQuota) {
	for _, quota := range quotas {
		t, has := l.tallies[quota.UID]
		if !has || !equality.Semantic.DeepEqual(t.quota.Spec, quota.Spec) {
			t.quota = withUsage(quota, nil)
		}
		tallied = append(tallied, t.quota)
	}
	return tallied
}

func withUsage(quota *corev1.ResourceQuota, used corev1.ResourceList) corev1.ResourceQuota {
	own := quota.DeepCopy()
	own.Status = corev1.ResourceQuotaStatus{Hard: own.Spec.Hard, Used: used}
	return *own
}

// recount counts what is stored, and what each pending write adds to what the view has of its object.
func (l *Ledger) recount(ctx context.Context, quotas []*corev1.ResourceQuota, now time.Time) error {
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	l.view.Read(func(r *view.Reader) {
		for _, quota := range quotas {
			used, _ := Count(r, quota, now)
			for held := range l.pending {
				if held.object.GetNamespace() == quota.Namespace {
					stored := r.Object(view.Key{Kind: kindOf(held.of), Namespace: quota.Namespace, Name: held.object.GetName()})
					add(used, growth(quota, held.of, held.object, stored, now))
				}
			}
			l.tallies[quota.UID] = tally{withUsage(quota, used), now}
		}
	})
	return nil
}
