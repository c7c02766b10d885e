package unpacking

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"

	"coracle/internal/must"
)

func layerOf(text string) imagespec.Descriptor {
	return imagespec.Descriptor{MediaType: imagespec.MediaTypeImageLayerGzip, Digest: digest.FromString(text), Size: int64(len(text))}
}

func TestALayerIsWrittenOnceAndKeptOnlyForThoseThatNeedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, shared, own := NewSpool(nil, t.TempDir()), layerOf("shared"), layerOf("own")
		open := func(ctx context.Context) (content.Writer, error) {
			return s.Writer(ctx, content.WithDescriptor(shared))
		}
		failing, _ := s.Hold(t.Context())
		short, endShort := s.Hold(t.Context())
		long, endLong := s.Hold(t.Context())
		broken, results := must.Get(open(failing)), make(chan error)
		go func() { results <- content.WriteBlob(short, s, "ref", strings.NewReader("shared"), shared) }()
		synctest.Wait()
		if err := content.Copy(failing, broken, strings.NewReader("sheerd"), shared.Size, shared.Digest); err == nil {
			t.Error("a damaged layer was taken")
		}
		must.Do(<-results)
		if _, err := open(long); !errdefs.IsAlreadyExists(err) {
			t.Errorf("a second pull of the layer got %v", err)
		}
		must.Do(content.WriteBlob(short, s, "ref", strings.NewReader("own"), own))

		endShort()
		if got := must.Get(io.ReadAll(content.NewReader(must.Get(s.ReaderAt(long, shared))))); string(got) != "shared" || len(s.layers) != 1 {
			t.Errorf("the long pull reads %q, among %d layers", got, len(s.layers))
		}
		if endLong(); len(s.layers)+len(s.arriving) > 0 {
			t.Errorf("left: %v, %v", s.layers, s.arriving)
		}
	})
}
