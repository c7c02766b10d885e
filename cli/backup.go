package cli

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
)

const restorePath = "/coracle/v1/restore"

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the running cluster's objects, keys and imported images",
		Long: `Save the running cluster's objects, keys and imported images, as of one moment. Volumes are not saved.
The file gets mode 0600: whoever reads it controls the cluster.`,
		Args: needs(1, 1),
	}
	return onCluster(cmd, func(cluster rest.Interface, args []string) error {
		if err := saveBackup(cmd.Context(), cluster, args[0]); err != nil {
			return fmt.Errorf("back up to %s: %w", args[0], err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "saved", args[0])
		return nil
	})
}

// saveBackup replaces the file only with a backup that has arrived whole.
func saveBackup(ctx context.Context, cluster rest.Interface, path string) error {
	if about, err := os.Stat(path); err == nil && !about.Mode().IsRegular() {
		return errors.New("it is not a plain file; name one")
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	body, err := cluster.Post().AbsPath("/coracle/v1/backup").Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	unpacked, err := gzip.NewReader(io.TeeReader(body, partial))
	if err == nil {
		_, err = io.Copy(io.Discard, unpacked)
	}
	if err = cmp.Or(err, partial.Sync()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

func restoreCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put the cluster back as a backup has it",
		Long: `Put the running cluster back as a backup of it has it. Objects made since are removed, and their
pods stopped. Volumes keep their data.

With --data-dir no cluster is needed: the backup fills that empty folder, for a new server to start on.`,
		Example: `  coracle restore monday.backup
  sudo coracle restore monday.backup --data-dir /var/lib/coracle/server`,
		Args: needs(1, 1),
	}
	connect := clusterFlags(cmd)
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "restore into this empty `folder` on this machine")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if dataDir != "" {
			return restoreIntoFolder(cmd, args[0], dataDir)
		}
		cluster, err := connect()
		if err != nil {
			return err
		}
		if err := restoreIntoCluster(cmd.Context(), cluster, args[0]); err != nil {
			return fmt.Errorf("restore %s: %w", args[0], err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "restored", args[0])
		return nil
	}
	return cmd
}

func restoreIntoCluster(ctx context.Context, cluster rest.Interface, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Only a cluster that answers is waited for below.
	if err := cluster.Get().AbsPath(restorePath).Do(ctx).Error(); err != nil {
		return err
	}
	id := rand.Text()
	sent := cluster.Post().AbsPath(restorePath, id).SetHeader("Content-Type", "application/gzip").Body(file).Do(ctx).Error()
	if isRefusal(sent) {
		return sent
	}
	var last []byte
	err = acrossTakeover(ctx, func(ctx context.Context) (err error) {
		last, err = bodyOf(cluster.Get().AbsPath(restorePath).Do(ctx))
		return err
	})
	if err == nil && string(last) != id {
		return cmp.Or(sent, errors.New("another restore has replaced it"))
	}
	return err
}

// restoreIntoFolder leaves the work to the server's program, which has the store.
func restoreIntoFolder(cmd *cobra.Command, path, dataDir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server := exec.CommandContext(cmd.Context(), filepath.Join(filepath.Dir(self), "coracle-server"), "--restore="+path, "--data-dir="+dataDir)
	server.Stderr = cmd.ErrOrStderr()
	if err := server.Run(); err != nil {
		return fmt.Errorf("restore %s: %w", path, err)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "restored %s; now run `coracle init`, or start coracle-server with --data-dir %s\n", path, dataDir)
	return nil
}
