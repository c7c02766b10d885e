package importer_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"coracle/agent/importer"
	"coracle/proto"
)

func TestArchivesLoadOnceAndInOrder(t *testing.T) {
	served := map[uint64]string{1: "damaged", 2: "new"}
	var archives []*proto.Archive
	for i, content := range []string{"old", "new"} {
		archives = append(archives, &proto.Archive{Number: uint64(i + 1), Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))})
	}
	var transcript []string
	node := importer.Importer{
		Dir: t.TempDir(),
		Fetch: func(_ context.Context, number uint64, to io.Writer) error {
			_, err := io.WriteString(to, served[number])
			return err
		},
		Load: func(_ context.Context, archive io.Reader) ([]string, error) {
			content, err := io.ReadAll(archive)
			transcript = append(transcript, "load")
			return []string{string(content)}, err
		},
		Report: func(result *proto.ImportResult) {
			if result.GetError() != "" {
				result.Images = []string{"failed"}
			}
			transcript = append(transcript, result.GetImages()...)
		},
	}
	var failures error
	for _, want := range []string{"load failed load new", "load old load new", "old new"} {
		transcript = nil
		failures = errors.Join(failures, node.Import(t.Context(), archives))
		if got := strings.Join(transcript, " "); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		served[1] = "old"
	}
	if failures == nil || !strings.Contains(failures.Error(), "damaged") {
		t.Errorf("failures: %v", failures)
	}
}
