package tokens

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/internal/jointoken"
	"coracle/internal/must"
)

func TestATokenAdmitsItsRoleUntilItEnds(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	b := &Book{Store: must.Get(store.Open(ctx, slog.Default(), t.TempDir())), Authority: must.Get(pki.Open(t.TempDir()))}
	defer b.Store.Close()
	b.Authority.Now = func() time.Time { return now }
	expect := func(token jointoken.Token, role Role, want string) {
		t.Helper()
		if got := fmt.Sprint(b.Check(ctx, token.Secret, role)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	node, server, file := must.Get(b.Create(ctx, Node, time.Hour, "")), must.Get(b.Create(ctx, Server, 0, "")), b.Authority.JoinToken
	expect(node, Node, "<nil>")
	expect(node, Server, "admits only nodes")
	expect(server, Node, "<nil>")
	expect(file, Node, "<nil>")
	expect(jointoken.Token{}, Node, "is wrong")
	if stored := string(must.Get(b.Store.Note(noteName).Read(ctx))); strings.Contains(stored, node.Secret) || strings.Contains(stored, file.Secret) {
		t.Error("a secret is stored")
	}

	now = now.Add(4 * time.Hour)
	if err := b.Revoke(ctx, jointoken.ID(file.Secret)); err != nil {
		t.Fatal(err)
	}
	expect(node, Node, "expired 3h ago")
	expect(file, Node, "revoked")
	if listed := must.Get(b.List(ctx)); len(listed) != 2 || listed[0].Role != Server || listed[1].ID != jointoken.ID(server.Secret) {
		t.Errorf("listed %v", listed)
	}

	// Ended tokens are forgotten, but a file's never comes back, whichever way the clock goes.
	now = now.Add(2 * remembered)
	must.Get(b.Create(ctx, Node, time.Hour, ""))
	now = now.Add(-4 * remembered)
	expect(node, Node, "is wrong")
	expect(file, Node, "revoked")
	expect(server, Server, "<nil>")
}
