package controlplane

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"coracle/controlplane/backup"
	"coracle/controlplane/pki"
	"coracle/controlplane/store"
)

// Restore fills an empty data folder from a backup. A server that starts on it is the
// cluster's only one, and has the keys that the nodes and kubeconfigs know.
func Restore(ctx context.Context, log *slog.Logger, config Config, from io.Reader) error {
	saved, err := backup.NewReader(from)
	if err != nil {
		return err
	}
	folder, err := store.Claim(log, config.DataDir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if folder.HasStore() {
		return fmt.Errorf("%s holds a cluster already; move it aside, or restore into the running cluster by leaving out --data-dir", config.DataDir)
	}
	return folder.Restore(ctx, saved.Revision, func(yield func(store.Entry, error) bool) {
		// From here on the folder is marked as unfinished, so no server starts an empty cluster with these keys.
		if _, err := pki.Import(config.DataDir, saved.Keys); err != nil {
			yield(store.Entry{}, err)
			return
		}
		saved.Entries(config.archives())(yield)
	})
}
