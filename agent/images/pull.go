package images

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	remoteerrors "github.com/containerd/containerd/v2/core/remotes/errors"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	parallelDownloads = 3
	// After a registry times out, pulls from it fail at once for this long.
	silencePeriod = 30 * time.Second
)

type sharedPull struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	image   *Image
	err     error
}

type silence struct {
	until time.Time
	err   error
}

// Pull asks the registry, with the credentials in the pod's pull secrets, and
// fetches what the node lacks. Equal pulls that overlap share the work, which
// ends when none of them wants it.
func (s *Store) Pull(ctx context.Context, image string, secrets []*corev1.Secret) (*Image, error) {
	name, err := parseName(image)
	if err != nil {
		return nil, err
	}
	logins := readLogins(secrets)
	key := fmt.Sprintf("%s %q", name, logins)

	s.mu.Lock()
	pull := s.pulls[key]
	if pull == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		pull = &sharedPull{cancel: cancel, done: make(chan struct{})}
		s.pulls[key] = pull
		go func() {
			defer close(pull.done)
			pull.image, pull.err = s.pull(shared, name, logins)
		}()
	}
	pull.waiters++
	s.mu.Unlock()

	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if pull.waiters--; pull.waiters == 0 {
			pull.cancel()
			delete(s.pulls, key)
		}
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-pull.done:
		return pull.image, pull.err
	}
}

func (s *Store) pull(ctx context.Context, name reference.Named, logins []login) (*Image, error) {
	resolver, target, err := s.resolve(ctx, name, logins)
	if err != nil {
		return nil, fmt.Errorf("pull %s: %w", name, err)
	}
	if local, err := s.Get(ctx, name.String()); err == nil && local.ID == idOf(name, target) {
		return local, nil
	}
	image, err := s.fetch(ctx, name, resolver, target)
	if err != nil {
		return nil, fmt.Errorf("pull %s: %w", name, err)
	}
	return image, nil
}

func (s *Store) fetch(ctx context.Context, name reference.Named, resolver remotes.Resolver, target imagespec.Descriptor) (*Image, error) {
	defer releaseBuffers()
	ctx, release, err := s.client.WithLease(ctx)
	if err != nil {
		return nil, err
	}
	defer release(context.WithoutCancel(ctx)) //nolint:errcheck // the lease also expires
	ctx, dropLayers := s.spool.Hold(ctx)
	pulled, err := s.unpacker.Pull(ctx, idOf(name, target), containerd.WithResolver(resolver),
		containerd.WithPullUnpack, containerd.WithPullSnapshotter(Snapshotter), containerd.WithMaxConcurrentDownloads(parallelDownloads),
		containerd.WithChildLabelMap(images.ChildGCLabelsFilterLayers)) // unpacked layers need no packed copy
	dropLayers() // before the sync would write them
	if err != nil {
		return nil, err
	}
	if err := s.syncDisk(); err != nil {
		return nil, err
	}
	return s.record(ctx, name, pulled.Target(), false)
}

// resolve finds what the name stands for, and a resolver that may fetch it.
func (s *Store) resolve(ctx context.Context, name reference.Named, logins []login) (remotes.Resolver, imagespec.Descriptor, error) {
	registry, repository := reference.Domain(name), reference.Path(name)
	s.mu.Lock()
	silent := s.silences[registry]
	s.mu.Unlock()
	if time.Now().Before(silent.until) {
		return nil, imagespec.Descriptor{}, silent.err
	}
	var failure error
	for _, candidate := range loginsFor(logins, registry, repository) {
		hosts, err := s.registries.hosts(registry, func(host string) login {
			if host == registry {
				return candidate
			}
			return loginsFor(logins, host, repository)[0]
		})
		if err != nil {
			return nil, imagespec.Descriptor{}, err
		}
		resolver := docker.NewResolver(docker.ResolverOptions{Hosts: func(string) ([]docker.RegistryHost, error) { return hosts, nil }})
		_, target, err := resolver.Resolve(ctx, name.String())
		if err == nil {
			return resolver, target, nil
		}
		if failure = explain(err, registry); errors.Is(failure, ErrUnreachable) {
			break
		}
	}
	if timedOut(failure) && ctx.Err() == nil {
		s.mu.Lock()
		s.silences[registry] = silence{time.Now().Add(silencePeriod), failure}
		s.mu.Unlock()
	}
	return nil, imagespec.Descriptor{}, failure
}

func timedOut(err error) bool {
	network, is := errors.AsType[net.Error](err)
	return is && network.Timeout()
}

// explain adds the next move to a registry's error.
func explain(err error, registry string) error {
	status, _ := errors.AsType[remoteerrors.ErrUnexpectedStatus](err)
	network, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case untrusted:
		return fmt.Errorf("%w; set ca for registry %s in /etc/coracle/coracle.yaml", err, registry)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%w; set plainHTTP for registry %s in /etc/coracle/coracle.yaml", err, registry)
	case network != nil && network.Op != "remote error", timedOut(err):
		return fmt.Errorf("%w: %w; without a registry, use `coracle image import`", ErrUnreachable, err)
	case errdefs.IsNotFound(err):
		return fmt.Errorf("%w on %s; check the name and the tag", errdefs.ErrNotFound, registry)
	case errors.Is(err, docker.ErrInvalidAuthorization), status.StatusCode == http.StatusUnauthorized, status.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w; check the name and the pod's imagePullSecrets", err)
	}
	return err
}
