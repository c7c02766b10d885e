// Package admin serves the requests of `coracle server`, `token`, `backup` and
// `restore`. A backup or a token gives away the cluster's keys, so they are only for system:masters.
package admin

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/archives"
	"coracle/controlplane/backup"
	"coracle/controlplane/enrolments"
	"coracle/controlplane/pki"
	"coracle/controlplane/servers"
	"coracle/controlplane/store"
	"coracle/controlplane/tokens"
)

// Admin holds the parts of the active server.
type Admin struct {
	// Store is that of a tenure.
	Store      *store.Store
	Authority  *pki.Authority
	Archives   archives.Folder
	Peers      *servers.Port
	Tokens     *tokens.Book
	Enrolments *enrolments.Register

	restoring sync.Mutex
}

// Handler serves its own paths under /coracle/, and leaves the others to rest.
func (a *Admin) Handler(rest http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.Handle("GET /coracle/v1/servers", forMasters(a.listServers))
	mux.Handle("DELETE /coracle/v1/servers/{address}", forMasters(a.removeServer))
	mux.Handle("GET /coracle/v1/tokens", forMasters(a.listTokens))
	mux.Handle("POST /coracle/v1/tokens", forMasters(a.createToken))
	mux.Handle("DELETE /coracle/v1/tokens", forMasters(a.revokeToken))
	mux.Handle("POST /coracle/v1/backup", forMasters(a.backUp))
	mux.Handle("POST /coracle/v1/restore/{id}", forMasters(a.restore))
	mux.Handle("GET /coracle/v1/restore", forMasters(a.lastRestore))
	return mux
}

// forMasters refuses the request with an error from serve, which must come before any reply.
func forMasters(serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sender, _ := request.UserFrom(r.Context()); !slices.Contains(sender.GetGroups(), user.SystemPrivilegedGroup) {
			endpoint.Refuse(w, r, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("this takes the group system:masters; use a server's admin.kubeconfig")))
		} else if err := serve(w, r); apierrors.IsServiceUnavailable(err) {
			endpoint.Refuse(w, r, err)
		} else if err != nil {
			endpoint.Refuse(w, r, apierrors.NewBadRequest(err.Error()))
		}
	})
}

func (a *Admin) listServers(w http.ResponseWriter, r *http.Request) error {
	responsewriters.WriteRawJSON(http.StatusOK, a.Peers.List(r.Context()), w)
	return nil
}

func (a *Admin) removeServer(_ http.ResponseWriter, r *http.Request) error {
	address := r.PathValue("address")
	if dialled, _, _ := net.SplitHostPort(r.Host); dialled == address && len(a.Peers.Addresses()) > 1 {
		return errors.New("this kubeconfig reaches the cluster through it; use another server's admin.kubeconfig")
	}
	err := a.Peers.Remove(r.Context(), address)
	if errors.Is(err, servers.ErrHandedOver) {
		return apierrors.NewServiceUnavailable(err.Error())
	}
	return err
}

func (a *Admin) backUp(w http.ResponseWriter, r *http.Request) error {
	keys, err := a.Authority.Export()
	if err = errors.Join(err, a.Store.Confirm(r.Context())); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/gzip")
	body := &countingWriter{Writer: w}
	if err = backup.Write(r.Context(), body, a.Store, keys, a.Archives); err != nil && body.bytes > 0 {
		panic(http.ErrAbortHandler) // the client must see a broken answer, not a short one
	}
	return err
}

type countingWriter struct {
	io.Writer
	bytes int
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return c.Writer.Write(p)
}

func (a *Admin) restore(_ http.ResponseWriter, r *http.Request) error {
	if !a.restoring.TryLock() {
		return errors.New("another restore is under way")
	}
	defer a.restoring.Unlock()
	saved, err := backup.NewReader(r.Body)
	if err != nil {
		return err
	}
	if !a.Authority.Issued(saved.Keys) {
		return errors.New("the backup is of another cluster; restore it into an empty folder with --data-dir, and start a server there")
	}
	err = a.Store.Stage(r.Context(), r.PathValue("id"), a.keepingTrust(r.Context(), saved.Entries(a.Archives)))
	if errors.Is(err, store.ErrUnknownOutcome) {
		return apierrors.NewServiceUnavailable(err.Error())
	} else if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	a.Store.Resign(store.ErrRestored)
	return nil
}

// lastRestore answers with the id of the last restore that was carried out. A restore
// closes every connection, so this is how its sender learns the outcome.
func (a *Admin) lastRestore(w http.ResponseWriter, r *http.Request) error {
	if !a.restoring.TryLock() {
		return apierrors.NewServiceUnavailable("a restore is under way")
	}
	defer a.restoring.Unlock()
	id, err := a.Store.Restoration(r.Context())
	if err = errors.Join(err, a.Store.Confirm(r.Context())); err != nil {
		return apierrors.NewServiceUnavailable(err.Error())
	}
	_, _ = io.WriteString(w, id)
	return nil
}
