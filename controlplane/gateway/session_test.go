package gateway

import (
	"testing"
	"testing/synctest"
	"time"

	"coracle/controlplane/view"
)

func TestOnlyANewGatewayWaitsForANode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Config{View: view.New(), LostAfter: time.Minute})
		late := &connection{node: "late"}
		time.AfterFunc(time.Second, func() { g.attach(&connection{node: "other"}) })
		time.AfterFunc(2*time.Second, func() { g.attach(late) })
		if g.awaitConnection(t.Context(), "late") != late {
			t.Error("a node that was on its way was not waited for")
		}
		for range 2 {
			if g.awaitConnection(t.Context(), "dead") != nil || time.Since(g.began) != returnTime {
				t.Errorf("a dead node was waited for until %v", time.Since(g.began))
			}
		}
	})
}
