package podlink

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	recordSuffix  = ".json"
	pinSuffix     = ".netns"
	recordVersion = 1
)

type record struct {
	Version int
	Attachment
}

// record needs no fsync or rename: it is read only if its namespace is pinned,
// which happens after it is whole and does not outlast a reboot.
func (l *Links) record(a Attachment) error {
	data, err := json.Marshal(record{recordVersion, a})
	if err != nil {
		return err
	}
	return os.WriteFile(l.recordPath(a.UID), data, 0o600)
}

func (l *Links) recordPath(uid string) string { return filepath.Join(l.dir, uid+recordSuffix) }

func (l *Links) adopt() error {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(l.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if uid, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok {
			if err := l.adoptPod(uid); err != nil {
				return fmt.Errorf("pod %s: %w", uid, err)
			}
		}
	}
	return nil
}

func (l *Links) adoptPod(uid string) error {
	if !isPinned(l.pinPath(uid)) {
		return l.forget(uid)
	}
	data, err := os.ReadFile(l.recordPath(uid))
	if err != nil {
		return err
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return err
	}
	if r.Version != recordVersion {
		return fmt.Errorf("its record has version %d, and this agent reads %d; run the agent that wrote it, or reboot", r.Version, recordVersion)
	}
	r.NetNS = l.pinPath(uid)
	if !l.plan.Pods.Contains(r.IP) {
		// The node has joined again, and has another range.
		return l.disconnect(r.Attachment)
	}
	// A gate may have come or gone since the record was written.
	if r.Gated, err = hasGate(r.NetNS); err != nil {
		return err
	}
	l.remember(r.Attachment)
	return nil
}

// forget lets go of a pod's namespace, and then of its record.
func (l *Links) forget(uid string) error {
	if err := unpin(l.pinPath(uid)); err != nil {
		return err
	}
	return removeFile(l.recordPath(uid))
}
