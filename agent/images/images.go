// Package images pulls, imports and removes the node's images. Whether to pull,
// and when to try again, is the caller's decision.
package images

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/moby/sys/userns"
	"github.com/opencontainers/image-spec/identity"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc"

	"coracle/agent/images/unpacking"
)

var (
	// ErrInvalidName is a pod's InvalidImageName.
	ErrInvalidName = errors.New("invalid image name")
	// ErrNotPresent says that the node lacks the image.
	ErrNotPresent = errors.New("image is not on this node")
	// ErrUnreachable says that no registry answered, as opposed to one refusing.
	ErrUnreachable = errors.New("no registry answered")
)

const (
	// Snapshotter is the one that images are unpacked in.
	Snapshotter   = "overlayfs"
	importedLabel = "coracle/imported"
)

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
	Config   imagespec.ImageConfig
	// Layers are the folders of Snapshot, topmost first.
	Snapshot string
	Layers   []string
}

// Store is the node's images. Each has a record under its ID, and one under
// each tag, so an image that loses its tag stays until it is cleaned up.
type Store struct {
	client *containerd.Client
	// unpacker is the client for pulls and imports, whose layers go through spool.
	unpacker   *containerd.Client
	spool      *unpacking.Spool
	dir        string
	registries Registries

	// records is held while records are changed, or loaded into the cache.
	records sync.Mutex

	mu       sync.Mutex
	byName   map[string]*Image
	lastUsed map[string]time.Time // by ID
	pulls    map[string]*sharedPull
	silences map[string]silence // by registry
	onImport func()
}

// NewStore takes a client of the containerd whose root is dir.
func NewStore(client *containerd.Client, dir string, registries Registries) (*Store, error) {
	spool := unpacking.NewSpool(client.ContentStore(), dir)
	unpacker, err := containerd.NewWithConn(client.Conn().(*grpc.ClientConn), containerd.WithDefaultNamespace(client.DefaultNamespace()), containerd.WithServices(
		containerd.WithContentStore(spool), containerd.WithDiffService(unpacking.Applier{DiffService: client.DiffService(), Layers: spool})))
	if userns.RunningInUserNS() { // there a layer must be extracted through a mount, which containerd sees to
		unpacker = client
	}
	return &Store{
		client: client, unpacker: unpacker, spool: spool, dir: dir, registries: registries, onImport: func() {},
		byName: map[string]*Image{}, lastUsed: map[string]time.Time{}, pulls: map[string]*sharedPull{}, silences: map[string]silence{},
	}, err
}

// Get returns an image that the node has, normally from memory.
func (s *Store) Get(ctx context.Context, image string) (*Image, error) {
	name, err := parseName(image)
	if err != nil {
		return nil, err
	}
	if found := s.cached(name.String()); found != nil {
		return found, nil
	}
	s.records.Lock()
	defer s.records.Unlock()
	if found := s.cached(name.String()); found != nil {
		return found, nil
	}
	record, err := s.client.ImageService().Get(ctx, name.String())
	if err == nil {
		var loaded *Image
		if loaded, err = s.load(ctx, name, record); err == nil {
			return loaded, nil
		}
	}
	if errdefs.IsNotFound(err) {
		err = ErrNotPresent
	}
	return nil, fmt.Errorf("%s: %w", name, err)
}

// parseName completes a name: nginx is docker.io/library/nginx:latest.
func parseName(image string) (reference.Named, error) {
	name, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil, fmt.Errorf("%w %q: %w", ErrInvalidName, image, err)
	}
	return name, nil
}

func idOf(name reference.Named, target imagespec.Descriptor) string {
	return name.Name() + "@" + target.Digest.String()
}

func (s *Store) cached(name string) *Image {
	s.mu.Lock()
	defer s.mu.Unlock()
	image := s.byName[name]
	if image != nil {
		s.lastUsed[image.ID] = time.Now()
	}
	return image
}

// load reads what starting a container needs into the cache.
func (s *Store) load(ctx context.Context, name reference.Named, record images.Image) (*Image, error) {
	manifest, err := images.Manifest(ctx, s.client.ContentStore(), record.Target, platforms.Default())
	if err != nil {
		return nil, err
	}
	spec, err := containerd.NewImage(s.client, record).Spec(ctx)
	if err != nil {
		return nil, err
	}
	image := &Image{
		Name: name.String(), ID: idOf(name, record.Target), Size: manifest.Config.Size, Imported: record.Labels[importedLabel] != "",
		Config: spec.Config, Snapshot: identity.ChainID(spec.RootFS.DiffIDs).String(),
	}
	for _, layer := range manifest.Layers {
		image.Size += layer.Size
	}
	if image.Layers, err = s.layers(ctx, image.Snapshot); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName[image.Name], s.lastUsed[image.ID] = image, time.Now()
	return image, nil
}

// layers learns a snapshot's folders from the mount of a view. Nothing refers
// to the view, so containerd collects it.
func (s *Store) layers(ctx context.Context, snapshot string) ([]string, error) {
	ctx, release, err := s.client.WithLease(ctx)
	if err != nil {
		return nil, err
	}
	defer release(context.WithoutCancel(ctx)) //nolint:errcheck // the lease also expires
	mounts, err := s.client.SnapshotService(Snapshotter).View(ctx, "view-"+rand.Text(), snapshot)
	if err != nil {
		return nil, err
	}
	if folders := unpacking.Folders(mounts, "lowerdir"); folders != nil {
		return folders, nil
	}
	// A single layer is a bind mount.
	return []string{mounts[0].Source}, nil
}
