package pulses

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

func node(name string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }

func silences(v *view.View) string {
	var words []string
	v.Read(func(r *view.Reader) {
		for _, silence := range view.All[*reports.Silence](r) {
			words = append(words, silence.Name+map[bool]string{false: " silent", true: " lost"}[silence.Lost])
		}
	})
	return strings.Join(words, ", ")
}

func TestSilenceIsTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := view.New(node("a"), node("b"))
		var dropped []string
		p := New(v, clock.RealClock{}, 3*time.Second, func(name string) { dropped = append(dropped, name) })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go p.Run(ctx)
		expect := func(after time.Duration, beating []string, want string) {
			t.Helper()
			for range after / (100 * time.Millisecond) {
				time.Sleep(100 * time.Millisecond)
				synctest.Wait()
				for _, name := range beating {
					p.Heard(name)
				}
			}
			if got := silences(v); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		expect(3400*time.Millisecond, []string{"a"}, "")
		expect(100*time.Millisecond, []string{"a"}, "b silent")
		expect(100*time.Millisecond, []string{"a", "b"}, "")
		expect(1400*time.Millisecond, []string{"a"}, "")
		expect(100*time.Millisecond, []string{"a"}, "b silent")
		expect(1400*time.Millisecond, []string{"a"}, "b silent")
		expect(100*time.Millisecond, []string{"a"}, "b lost")
		if !slices.Equal(dropped, []string{"b"}) {
			t.Fatalf("dropped %v", dropped)
		}
		expect(100*time.Millisecond, []string{"a", "b"}, "")

		// The server is cut off. When it hears one node again, the other gets time to redial.
		expect(time.Minute, nil, "a lost, b lost")
		expect(3500*time.Millisecond, []string{"a"}, "")
		expect(1400*time.Millisecond, []string{"a"}, "b silent")
		expect(200*time.Millisecond, []string{"a"}, "b lost")

		v.Remove(view.KeyOf(node("b")))
		expect(100*time.Millisecond, []string{"a"}, "")
	})
}

func TestACrowdGetsLongerToFindANewServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := view.New()
		for n := range 1000 {
			v.Put(node(fmt.Sprint(n)))
		}
		p := New(v, clock.RealClock{}, 3*time.Second, func(string) {})
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go p.Run(ctx)
		synctest.Wait()
		p.Heard("7")
		time.Sleep(29 * time.Second)
		if got := silences(v); got != "" {
			t.Errorf("got %.50q, want no silence yet", got)
		}
		time.Sleep(7 * time.Second)
		if got := strings.Count(silences(v), "lost"); got != 1000 {
			t.Errorf("%d nodes are lost in the end", got)
		}
		p.Heard("7")
		time.Sleep(30 * time.Second)
		p.Heard("7")
		p.Heard("8")
		time.Sleep(2 * time.Second)
		if got := silences(v); got != "" {
			t.Errorf("got %.50q, though 2 s is no silence among so many", got)
		}
	})
}

func TestABeatNeverWaitsForTheView(t *testing.T) {
	v := view.New(node("dead"), node("live"))
	p := New(v, clock.RealClock{}, time.Hour, func(string) {})
	p.Follow("live", true)
	p.Follow("dead", true)
	dead := p.nodes["dead"]
	dead.missed = stepsToSilent
	v.Read(func(*view.Reader) { // a long plan
		go p.missedStep("dead", dead)
		for silent := 0; silent == 0; {
			p.mu.Lock()
			silent = p.silent
			p.mu.Unlock()
		}
		p.Heard("live")
	})
}
