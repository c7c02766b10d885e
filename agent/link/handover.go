package link

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/moby/sys/atomicwriter"
	protobuf "google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/proto"
)

// Handover lets an agent that starts while no server answers carry on where the last one
// stopped. The table is saved when a connection ends, and removed before a new one changes it,
// so the file is never older than what the node has acted on.
type Handover struct {
	// File must be in memory: the table holds Secrets, and after a reboot its pods may run elsewhere.
	File string
	// Safe says whether the table is all that a successor would need.
	Safe func() bool
	// Taken is called once a predecessor's table is in place.
	Taken func()
}

// afterConnection saves the table if the connection brought one, and takes over a saved one if there has been none.
func (l *Link) afterConnection() {
	var err error
	switch handover := l.config.Handover; {
	case handover == nil:
	case l.fresh && handover.Safe():
		err = l.handOver(handover.File)
	case l.Settings() == nil:
		err = l.takeOver(handover)
	}
	if l.fresh = false; err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.log.Warn("the table was not handed over between agents", "cause", err)
	}
}

func (l *Link) dropHandover() error {
	if l.config.Handover == nil {
		return nil
	}
	return os.RemoveAll(l.config.Handover.File)
}

func (l *Link) handOver(file string) error {
	encoded, err := protobuf.Marshal(l.wholeTable())
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(file, encoded, 0o600)
}

func (l *Link) takeOver(handover *Handover) error {
	encoded, err := os.ReadFile(handover.File)
	if err != nil {
		return err
	}
	var table proto.Update
	if err = protobuf.Unmarshal(encoded, &table); err == nil {
		err = l.apply(&table)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("read %s: %w", handover.File, err), l.dropHandover())
	}
	l.log.Info("no server answers; carrying on with the last table")
	handover.Taken()
	return nil
}

// wholeTable is the first update that a server would send now.
func (l *Link) wholeTable() *proto.Update {
	statuses := l.statuses()
	t := l.Table
	t.mu.RLock()
	defer t.mu.RUnlock()
	table := &proto.Update{Sequence: 1, Settings: t.settings}
	for _, entry := range t.shared {
		table.Entries = append(table.Entries, entry)
	}
	for key, object := range t.objects {
		entry := &proto.Entry{Key: key}
		switch object := object.(type) {
		case *corev1.Pod:
			pod := *object
			if status := statuses[pod.UID]; status != nil { // a server does not echo a node's reports
				pod.Status = *status
			}
			entry.Value = &proto.Entry_Pod{Pod: proto.Encode(&pod)}
		case *corev1.ConfigMap:
			entry.Value = &proto.Entry_ConfigMap{ConfigMap: proto.Encode(object)}
		case *corev1.Secret:
			entry.Value = &proto.Entry_Secret{Secret: proto.Encode(object)}
		case *corev1.PersistentVolume:
			entry.Value = &proto.Entry_Volume{Volume: proto.Encode(object)}
		}
		table.Entries = append(table.Entries, entry)
	}
	return table
}

// statuses returns what was last reported of each pod.
func (o *outbox) statuses() map[types.UID]*corev1.PodStatus {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := map[types.UID]*corev1.PodStatus{}
	for uid, report := range o.pods {
		if status := new(corev1.PodStatus); len(report.GetStatus()) > 0 && status.Unmarshal(report.GetStatus()) == nil {
			all[uid] = status
		}
	}
	return all
}
