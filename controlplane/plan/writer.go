package plan

import (
	"context"

	"coracle/controlplane/view"
)

// Writer stores a write as the API would, and returns the stored object.
type Writer interface {
	Write(ctx context.Context, manager string, write Write) (view.Object, error)
}
