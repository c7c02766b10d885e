package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/client-go/rest"

	"coracle/cli/dashboard/page"
	"coracle/cli/dashboard/recorder"
	"coracle/cli/dashboard/scene"
	"coracle/lab/chaos"
)

// record follows the cluster during the run, and returns what writes --report's file.
func (f *chaosFlags) record(ctx context.Context, config *rest.Config) (write func(chaos.Report) error, err error) {
	if f.reportFile == "" {
		return func(chaos.Report) error { return nil }, nil
	}
	if err := checkWritable(f.reportFile); err != nil {
		return nil, fmt.Errorf("cannot write --report %s: %w; name a file in a folder that exists", f.reportFile, err)
	}
	recording, err := recorder.Start(ctx, rest.CopyConfig(config), f.namespace)
	if err != nil {
		return nil, err
	}
	f.Announce = func(deed string, mends bool) {
		tone := scene.Fault
		if mends {
			tone = scene.Recovery
		}
		recording.Note(tone, scene.Key("Chaos", "", ""), deed)
	}
	return func(report chaos.Report) error {
		whole, _, stop := recording.Follow()
		stop()
		var file bytes.Buffer
		if err := page.Write(&file, page.Content{
			Title: fmt.Sprint("chaos, seed ", report.Seed), Recording: &whole, Results: report.Rows(), Problems: report.Problems,
		}); err != nil {
			return err
		}
		return atomicwriter.WriteFile(f.reportFile, file.Bytes(), 0o644)
	}, nil
}

// checkWritable finds a mistake before the run and not after it, and leaves an earlier file as it is.
func checkWritable(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is no regular file")
	}
	trial, err := os.CreateTemp(filepath.Dir(path), ".coracle")
	if err != nil {
		return err
	}
	trial.Close()
	return os.Remove(trial.Name())
}
