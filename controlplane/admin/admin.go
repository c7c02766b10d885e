// Package admin serves the requests of `coracle server`, `coracle backup` and
// `coracle restore`. A backup holds the cluster's keys, so they are only for system:masters.
package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/archives"
	"coracle/controlplane/backup"
	"coracle/controlplane/pki"
	"coracle/controlplane/servers"
	"coracle/controlplane/store"
)

// Admin holds the parts of the active server.
type Admin struct {
	// Store is that of a tenure.
	Store     *store.Store
	Authority *pki.Authority
	Archives  archives.Folder
	Peers     *servers.Port

	restoring sync.Mutex
}

// Handler serves its own paths under /coracle/, and leaves the others to rest.
func (a *Admin) Handler(rest http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.Handle("GET /coracle/v1/servers", forMasters(a.listServers))
	mux.Handle("DELETE /coracle/v1/servers/{address}", forMasters(a.removeServer))
	mux.Handle("POST /coracle/v1/backup", forMasters(a.backUp))
	mux.Handle("POST /coracle/v1/restore", forMasters(a.restore))
	return mux
}

// forMasters refuses the request with an error from serve, which must come before any reply.
func forMasters(serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sender, _ := request.UserFrom(r.Context()); !slices.Contains(sender.GetGroups(), user.SystemPrivilegedGroup) {
			endpoint.Refuse(w, r, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("this takes the group system:masters; use a server's admin.kubeconfig")))
		} else if err := serve(w, r); err != nil {
			endpoint.Refuse(w, r, apierrors.NewBadRequest(err.Error()))
		}
	})
}

func (a *Admin) listServers(w http.ResponseWriter, r *http.Request) error {
	responsewriters.WriteRawJSON(http.StatusOK, a.Peers.List(r.Context()), w)
	return nil
}

func (a *Admin) removeServer(w http.ResponseWriter, r *http.Request) error {
	address := r.PathValue("address")
	if dialled, _, _ := net.SplitHostPort(r.Host); dialled == address && len(a.Peers.Addresses()) > 1 {
		return errors.New("this kubeconfig reaches the cluster through it; use another server's admin.kubeconfig")
	}
	if err := a.Peers.Remove(r.Context(), address); !errors.Is(err, servers.ErrActive) {
		return err
	}
	// The client asks again, and so reaches the successor. If there is none, it gives up after ten tries.
	w.Header().Set("Retry-After", "1")
	answerNow(w, http.StatusServiceUnavailable)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 5*time.Second)
	defer cancel()
	_ = a.Peers.HandOver(ctx)
	return nil
}

// answerNow sends an empty answer ahead of a step that closes every connection.
func answerNow(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Length", "0")
	w.WriteHeader(status)
	_ = http.NewResponseController(w).Flush()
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

func (a *Admin) restore(w http.ResponseWriter, r *http.Request) error {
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
	if err := a.Store.Stage(r.Context(), saved.Entries(a.Archives)); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	answerNow(w, http.StatusOK)
	a.Store.Resign(store.ErrRestored) // the next tenure swaps the backup in
	return nil
}
