// Package tokens makes, lists, revokes and checks the tokens with which machines join.
// The store holds only the hashes of their secrets. The two tokens in a server's data
// folder are listed like the others, and last until they are revoked.
package tokens

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"

	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/internal/jointoken"
)

const (
	noteName       = store.TrustNotes + "tokens"
	maxTokens      = 2000
	maxDescription = 200
	// remembered is how long an ended token gets a better message than "wrong".
	remembered = 30 * 24 * time.Hour
)

// Role is what a token admits. A server's token admits nodes too.
type Role string

// The roles.
const (
	Node   Role = "node"
	Server Role = "server"
)

// Refusal is the reason why a token admits nobody.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Token is all that is known of a token but its secret.
type Token struct {
	ID          string `json:"id"`
	Role        Role   `json:"role"`
	Description string `json:"description,omitempty"`
	// Expires and Revoked are zero for never.
	Expires time.Time `json:"expires,omitzero"`
	Revoked time.Time `json:"revoked,omitzero"`
	Hash    string    `json:"hash,omitempty"`
	// InFile says that the secret is in the servers' data folders, so its revocation is kept for good.
	InFile bool `json:"inFile,omitempty"`
}

// Book is a cluster's tokens. Only the active server's may make and revoke them.
type Book struct {
	Store     *store.Store
	Authority *pki.Authority

	editing sync.Mutex
}

func describe(secret string, role Role, description string) Token {
	sum := sha256.Sum256([]byte(secret))
	return Token{ID: jointoken.ID(secret), Role: role, Description: description, Hash: hex.EncodeToString(sum[:])}
}

func (b *Book) read(ctx context.Context) (all []Token, err error) {
	stored, err := b.Store.Note(noteName).ReadLatest(ctx)
	if err == nil && stored != nil {
		err = json.Unmarshal(stored, &all)
	}
	if err != nil {
		return nil, fmt.Errorf("read the tokens: %w", err)
	}
	for _, token := range []Token{
		describe(b.Authority.ServerToken.Secret, Server, "the file server-token"), describe(b.Authority.JoinToken.Secret, Node, "the file join-token"),
	} {
		if token.InFile = true; !slices.ContainsFunc(all, func(t Token) bool { return t.Hash == token.Hash }) {
			all = slices.Insert(all, 0, token)
		}
	}
	return all, nil
}

func (b *Book) edit(ctx context.Context, change func([]Token) ([]Token, error)) error {
	b.editing.Lock()
	defer b.editing.Unlock()
	all, err := b.read(ctx)
	if err == nil {
		all, err = change(all)
	}
	if err != nil {
		return err
	}
	return b.Store.Note(noteName).Write(ctx, encode(all))
}

// Create returns a new token. With a life of zero it never expires.
func (b *Book) Create(ctx context.Context, role Role, life time.Duration, description string) (jointoken.Token, error) {
	made, now := jointoken.New(b.Authority.Certificate), b.Authority.Now()
	token := describe(made.Secret, role, description)
	switch {
	case role != Node && role != Server:
		return made, fmt.Errorf("a token is for a %s or a %s, not for %q", Node, Server, role)
	case life < 0:
		return made, errors.New("a token's life cannot be negative; give 0 for one that never expires")
	case len(description) > maxDescription || strings.ContainsFunc(description, unicode.IsControl):
		return made, fmt.Errorf("a description is one line of at most %d bytes", maxDescription)
	case life > 0:
		token.Expires = now.Add(life)
	}
	return made, b.edit(ctx, func(all []Token) ([]Token, error) {
		forgetBefore := now.Add(-remembered)
		if len(all) >= maxTokens {
			forgetBefore = now
		}
		all = slices.DeleteFunc(all, func(t Token) bool { return !t.InFile && t.endedBy(forgetBefore) })
		if len(all) >= maxTokens {
			return nil, fmt.Errorf("a cluster has at most %d tokens; revoke some, or use one for many machines", maxTokens)
		}
		return append(all, token), nil
	})
}

func (t Token) endedBy(moment time.Time) bool {
	return !t.Revoked.IsZero() && !t.Revoked.After(moment) || !t.Expires.IsZero() && !t.Expires.After(moment)
}

// List returns the tokens that work, oldest first.
func (b *Book) List(ctx context.Context) ([]Token, error) {
	all, err := b.read(ctx)
	for i := range all {
		all[i].Hash = ""
	}
	return slices.DeleteFunc(all, func(t Token) bool { return t.admits(Node, b.Authority.Now()) != nil }), err
}

// Revoke ends a token. The machines that have joined with it stay.
func (b *Book) Revoke(ctx context.Context, id string) error {
	return b.edit(ctx, func(all []Token) ([]Token, error) {
		at := slices.IndexFunc(all, func(t Token) bool { return t.ID == id })
		if at < 0 {
			return nil, errors.New("the cluster has no such token; see `coracle token list`")
		}
		if all[at].Revoked.IsZero() {
			all[at].Revoked = b.Authority.Now()
		}
		return all, nil
	})
}

// Check fails with a Refusal unless the secret is that of a token that admits the role.
func (b *Book) Check(ctx context.Context, secret string, role Role) error {
	all, err := b.read(ctx)
	if err != nil {
		return err
	}
	// Comparing hashes tells a stranger nothing of a secret, however long it takes.
	hash := describe(secret, role, "").Hash
	at := slices.IndexFunc(all, func(t Token) bool { return t.Hash == hash })
	if at < 0 {
		return Refusal("the join token is wrong; copy all of it, or " + remedy(role))
	}
	return all[at].admits(role, b.Authority.Now())
}

func (t Token) admits(role Role, now time.Time) error {
	switch {
	case !t.Revoked.IsZero():
		return Refusal("the join token was revoked; " + remedy(role))
	case t.endedBy(now):
		return Refusal(fmt.Sprintf("the join token expired %s ago; %s", duration.ShortHumanDuration(now.Sub(t.Expires)), remedy(role)))
	case role == Server && t.Role != Server:
		return Refusal("the join token admits only nodes; " + remedy(role))
	}
	return nil
}

func remedy(role Role) string {
	if role == Server {
		return "make another with `coracle token create --server`"
	}
	return "make another with `coracle token create`"
}

// Carried returns the tokens as they are now, for a restore to keep.
func (b *Book) Carried(ctx context.Context) (store.Entry, error) {
	all, err := b.read(ctx)
	return b.Store.Note(noteName).Entry(encode(all)), err
}

func encode(all []Token) []byte {
	encoded, _ := json.Marshal(all) // plain data always encodes
	return encoded
}
