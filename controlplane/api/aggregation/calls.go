package aggregation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiserver/pkg/authentication/user"
	clienttransport "k8s.io/client-go/transport"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/view"
)

// maxAnswer bounds what is read from a server for the cluster's own use.
const maxAnswer = 16 << 20

// call sends a request of the cluster's own. Into, if not nil, takes the answer.
func call(ctx context.Context, over *http.Transport, service *apiService, method, target string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "https://"+hostOf(service)+target, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "application/json")
	clienttransport.SetAuthProxyHeaders(req, "system:kube-aggregator", "", []string{user.SystemPrivilegedGroup}, nil)
	response, err := over.RoundTrip(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		var status struct{ Message string }
		_ = json.Unmarshal(body, &status) // it need not be a Status
		return fmt.Errorf("it answered %s", strings.TrimSpace(fmt.Sprintf("%s %.300s", response.Status, status.Message)))
	case into == nil:
		return nil
	}
	return json.Unmarshal(body, into)
}

// Get reads a path with its query, as the cluster itself, from the server that has it.
func (s *Services) Get(ctx context.Context, target string, into any) error {
	remote, isRemote := s.For(target)
	switch {
	case !isRemote:
		return fmt.Errorf("no APIService serves %s; install an adapter that does", strings.Join(strings.SplitN(target, "/", 5)[2:4], "/"))
	case remote.offer == nil:
		return remote.unavailable(remote.cause())
	}
	return remote.call(ctx, http.MethodGet, target, into)
}

// call has a server checked that hangs, so that the next call need not wait for it.
func (r Remote) call(ctx context.Context, method, target string, into any) error {
	err := call(ctx, r.offer.transport, r.service, method, target, into)
	if errors.Is(err, context.DeadlineExceeded) {
		r.services.due.Add(view.KeyOf(r.service))
	}
	return err
}

// Empty asks each available server to delete what it holds in a namespace. One that
// fails or hangs is passed over, or it would keep every namespace from going.
func (s *Services) Empty(ctx context.Context, namespace string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var servers sync.WaitGroup
	for _, remote := range s.Remotes() {
		servers.Go(func() {
			for _, resource := range remote.Describe().Resources {
				if resource.Namespaced && slices.Contains(resource.Verbs, "deletecollection") {
					target := path.Join(endpoint.Root(versionOf(remote.service)), "namespaces", namespace, resource.Name)
					_ = remote.call(ctx, http.MethodDelete, target, nil)
				}
			}
		})
	}
	servers.Wait()
}
