// Package images pulls, imports and removes the node's images. Whether to pull,
// and when to try again, is the caller's decision.
package images

import (
	"context"
	"errors"
	"io"

	corev1 "k8s.io/api/core/v1"
)

var (
	// ErrInvalidName is a pod's InvalidImageName.
	ErrInvalidName = errors.New("invalid image name")
	// ErrNotPresent says that the node lacks the image.
	ErrNotPresent = errors.New("image is not on this node")
	// ErrUnreachable says that no registry answered, as opposed to one refusing.
	ErrUnreachable = errors.New("no registry answered")
)

// Registries says how to reach registries, by host as an image's name has it.
type Registries map[string]Registry

// Registry is the settings of one host, such as docker.io or 10.0.0.5:5000.
type Registry struct {
	// Mirrors are URLs that are tried, in order, before the registry itself.
	Mirrors []string `json:"mirrors,omitempty"`
	// PlainHTTP turns TLS off.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// CA holds PEM certificates to trust besides the system's.
	CA string `json:"ca,omitempty"`
}

// Image is an unpacked image. It is shared and read-only.
type Image struct {
	// Name is in full, like docker.io/library/nginx:1.27.
	Name string
	// ID is like docker.io/library/nginx@sha256:...
	ID string
	// Size is that of the packed image, in bytes.
	Size int64
	// Imported says that it came from an archive.
	Imported bool
}

// Store is the node's images.
type Store struct{}

// Get returns an image that the node has, normally from memory.
func (s *Store) Get(ctx context.Context, reference string) (*Image, error) {
	return nil, errors.ErrUnsupported
}

// Pull asks the registry, with the credentials in the pod's pull secrets, and
// fetches what the node lacks. Equal pulls that overlap share the work.
func (s *Store) Pull(ctx context.Context, reference string, secrets []*corev1.Secret) (*Image, error) {
	return nil, errors.ErrUnsupported
}

// Import loads a docker save or OCI archive, which may be compressed, and
// returns the names of its images. They are never cleaned up.
func (s *Store) Import(ctx context.Context, archive io.Reader) ([]string, error) {
	return nil, errors.ErrUnsupported
}

// OnImport sets the function that hears of each finished import, so that pods
// in back-off can try again. It must not block.
func (s *Store) OnImport(notify func()) {}
