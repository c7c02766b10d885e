package enrolments

import (
	"crypto/rand"
	"log/slog"
	random "math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
	"coracle/internal/must"
)

func newNode() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: types.UID(rand.Text())}}
}

// It starts from a node of the first release. Whatever follows, only the latest
// certificate works, and only until its Node is deleted.
func TestOneCertificateAtMostSpeaksForAName(t *testing.T) {
	ctx, dice := t.Context(), random.New(random.NewPCG(1, 2))
	s := must.Get(store.Open(ctx, slog.Default(), t.TempDir()))
	defer s.Close()
	v := view.New(newNode())
	r := must.Get(Open(ctx, slog.Default(), s, v))
	issued, works := []pki.NodeClaim{{Name: "n"}}, true
	for step := range 300 {
		present := view.Lookup[*corev1.Node](v, "", "n")
		switch latest := issued[len(issued)-1]; dice.IntN(5) {
		case 0: // a machine joins, by a clock that may be anywhere
			issued, works = append(issued, must.Get(r.Enrol(ctx, "n", time.UnixMilli(dice.Int64N(1e6))))), true
		case 1: // it connects
			if present == nil && r.Check(latest) == nil {
				v.Put(newNode())
			}
			if err := r.Bind(ctx, latest); (err == nil) != works {
				t.Fatalf("step %d: bind: %v", step, err)
			}
		case 2:
			v.Remove(view.KeyFor[*corev1.Node]("", "n"))
			works = works && present == nil
		case 3: // a backup is restored, with some Node of the name or none
			for _, entry := range r.Carried() {
				must.Get(s.Client().Put(ctx, entry.Key, string(entry.Value)))
			}
			if v = view.New(); dice.IntN(2) == 0 {
				v.Put(newNode())
			}
			fallthrough
		case 4: // the server restarts
			r = must.Get(Open(ctx, slog.Default(), s, v))
		}
		for i, claim := range issued {
			if err := r.Check(claim); (err == nil) != (works && i == len(issued)-1) {
				t.Fatalf("step %d: certificate %d of %d: %v", step, i+1, len(issued), err)
			}
		}
	}
}

func TestACertificateFromAfterTheBackupIsTakenOn(t *testing.T) {
	ctx, v := t.Context(), view.New(newNode())
	s := must.Get(store.Open(ctx, slog.Default(), t.TempDir()))
	defer s.Close()
	r := must.Get(Open(ctx, slog.Default(), s, v))
	known, forgotten := must.Get(r.Enrol(ctx, "n", time.UnixMilli(10))), pki.NodeClaim{Name: "n", Generation: 20}
	call, done := r.Admit(ctx, known)
	defer done()
	if err := r.Bind(ctx, forgotten); err != nil || call.Err() == nil || r.Check(known) == nil {
		t.Errorf("got %v, and the older certificate's call has %v", err, call.Err())
	}
}
