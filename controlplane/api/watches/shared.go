package watches

import (
	"bytes"
	"io"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

const (
	// An encoding as a table holds the object's age, so it must not be shared for long.
	sharedFor   = time.Second
	sharedBytes = 2 << 20
)

// recent holds the objects of the latest changes. All watches get a change from
// the journal, so the address of a stored value tells it from any other.
type recent struct {
	mu      sync.Mutex
	objects map[*mvccpb.KeyValue]func() (*shared, error)
	bytes   int
}

// decode returns a stored object as of a revision.
func (r *recent) decode(stored *mvccpb.KeyValue, revision int64, codec runtime.Codec) (*shared, error) {
	r.mu.Lock()
	once := r.objects[stored]
	if once == nil {
		once = sync.OnceValues(func() (*shared, error) {
			object, err := runtime.Decode(codec, stored.Value)
			if err != nil {
				return nil, err
			}
			object.(metav1.Object).SetResourceVersion(strconv.FormatInt(revision, 10))
			return &shared{Object: object, encodings: map[runtime.Identifier][]byte{}}, nil
		})
		r.makeRoom(len(stored.Value))
		r.objects[stored] = once
	}
	r.mu.Unlock()
	return once()
}

func (r *recent) makeRoom(bytes int) {
	if r.objects == nil {
		r.objects = map[*mvccpb.KeyValue]func() (*shared, error){}
		time.AfterFunc(sharedFor, r.forget)
	}
	if r.bytes += bytes; r.bytes > sharedBytes {
		clear(r.objects)
		r.bytes = bytes
	}
}

func (r *recent) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.objects, r.bytes = nil, 0
}

// shared is a runtime.CacheableObject. Encoders change what they are given, so they get a copy.
type shared struct {
	runtime.Object
	mu        sync.Mutex
	encodings map[runtime.Identifier][]byte // by the event's type, the API version and the media type

	described   sync.Once
	labels      labels.Set
	fields      fields.Set
	undescribed error
}

// attributes returns what selectors look at. All watches of a resource find it alike.
func (s *shared) attributes(find storage.AttrFunc) (labels.Set, fields.Set, error) {
	s.described.Do(func() { s.labels, s.fields, s.undescribed = find(s.Object) })
	return s.labels, s.fields, s.undescribed
}

func (s *shared) GetObject() runtime.Object { return s.DeepCopyObject() }

func (s *shared) CacheEncode(form runtime.Identifier, encode func(runtime.Object, io.Writer) error, w io.Writer) error {
	encoded, err := s.encoded(form, encode)
	if err == nil {
		_, err = w.Write(encoded)
	}
	return err
}

func (s *shared) encoded(form runtime.Identifier, encode func(runtime.Object, io.Writer) error) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.encodings[form] == nil {
		var buffer bytes.Buffer
		if err := encode(s.GetObject(), &buffer); err != nil {
			return nil, err
		}
		s.encodings[form] = buffer.Bytes()
	}
	return s.encodings[form], nil
}
