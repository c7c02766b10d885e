package annotations

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ChangeCauseKey holds what `kubectl rollout history` says of a revision.
const ChangeCauseKey = "kubernetes.io/change-cause"

// The controllers' own annotations. A revision inherits none of its workload's.
const (
	notePrefix = "revision.coracle/"
	// NotesKey holds a revision's Notes.
	NotesKey = notePrefix + "notes"
	// undoKey is on a workload for as long as its template is the result of an undo.
	undoKey = notePrefix + "undo"
	// ConfigSeenKey holds, on a workload, the versions of the ConfigMaps and Secrets that its pods have.
	ConfigSeenKey = notePrefix + "config-seen"
	// ConfigChangeKey is put in a template to roll it, and says what changed and when.
	ConfigChangeKey = notePrefix + "config-change"
	// UnpinnedKey marks a pod that was made before its revision's digests were known.
	UnpinnedKey = notePrefix + "unpinned"
)

const byUser, byServer = "user-", "server-"

// IsNote reports whether an annotation is one of the controllers' own.
func IsNote(key string) bool { return strings.HasPrefix(key, notePrefix) }

// Notes is what is known of a revision, a ReplicaSet or a ControllerRevision.
type Notes struct {
	Version int `json:"v"`
	// MadeUpCause says that the revision's change-cause is not the user's.
	MadeUpCause bool `json:"madeUpCause,omitempty"`
	// Proven says that it has been wholly available, and has not been rolled back from since.
	Proven bool `json:"proven,omitempty"`
	// Pins maps each image of the template to its name by digest.
	Pins map[string]string `json:"pins,omitempty"`
	// Mixed says that the user has been warned of a tag with two digests.
	Mixed bool `json:"mixed,omitempty"`
	Progress
}

// Progress is the part of the notes that starts afresh each time a revision is rolled out.
type Progress struct {
	// Step counts the canary's steps that are done.
	Step int `json:"step,omitempty"`
	// Waiting says that the clock of a wait is running, from Since.
	Waiting bool `json:"waiting,omitempty"`
	// Paused says that a step has paused the workload, and that it has not been resumed.
	Paused bool `json:"paused,omitempty"`
	// Since is when Step or Waiting last changed.
	Since time.Time `json:"since,omitzero"`
	// Whole is when the rollout became wholly available.
	Whole time.Time `json:"whole,omitzero"`
}

const notesVersion = 1

// NotesOf returns a revision's notes, which are empty if they cannot be read.
func NotesOf(revision metav1.Object) Notes {
	var notes Notes
	if json.Unmarshal([]byte(revision.GetAnnotations()[NotesKey]), &notes) != nil || notes.Version != notesVersion || notes.Step < 0 {
		return Notes{}
	}
	return notes
}

// String returns the value for NotesKey.
func (n Notes) String() string {
	n.Version, n.Since, n.Whole = notesVersion, n.Since.UTC(), n.Whole.UTC()
	encoded, _ := json.Marshal(n) // only a year past 9999 fails
	return string(encoded)
}

// Set sets one annotation on an object of the caller's own.
func Set(object metav1.Object, key, value string) {
	if object.GetAnnotations() == nil {
		object.SetAnnotations(map[string]string{})
	}
	object.GetAnnotations()[key] = value
}

// Undone reports whether a workload's template is the result of an undo, and whether the server made that.
func Undone(workload metav1.Object) (undone, automatically bool) {
	mark := workload.GetAnnotations()[undoKey]
	return mark != "", strings.HasPrefix(mark, byServer)
}

// MarkRolledBack marks the server's own undo, on a workload that is about to be written.
func MarkRolledBack(workload metav1.Object) { Set(workload, undoKey, undoMark(byServer, workload)) }

// JustRolledBack reports whether an update is the server's own undo.
func JustRolledBack(workload, old metav1.Object) bool {
	return workload.GetAnnotations()[undoKey] == undoMark(byServer, old)
}

// The generation tells an undo from an old mark in a manifest that was exported.
func undoMark(by string, old metav1.Object) string {
	return by + strconv.FormatInt(old.GetGeneration(), 10)
}

// Prepare keeps the controllers' annotations right through an update of a workload.
func Prepare(workload, old metav1.Object) {
	annotations, template, was := workload.GetAnnotations(), TemplateOf(workload), TemplateOf(old)
	// `kubectl rollout undo` gives a Deployment all the annotations of the revision,
	// and a StatefulSet those in the revision's patch.
	_, copied := annotations[NotesKey]
	if NotesOf(workload).MadeUpCause {
		delete(annotations, ChangeCauseKey)
	}
	delete(annotations, NotesKey)
	if !RestartsOnChange(workload) {
		delete(annotations, ConfigSeenKey)
	}
	if copied && !equality.Semantic.DeepEqual(template, was) {
		Set(workload, undoKey, undoMark(byUser, old))
		return
	}
	if JustRolledBack(workload, old) {
		return
	}
	lastMark := old.GetAnnotations()[undoKey]
	// A manifest lacks the stamp, so applying the same one again must not take it off.
	if stamp := was.Annotations[ConfigChangeKey]; stamp != "" && template.Annotations[ConfigChangeKey] == "" {
		stamped := *template
		stamped.Annotations = maps.Clone(template.Annotations)
		if Set(&stamped, ConfigChangeKey, stamp); equality.Semantic.DeepEqual(&stamped, was) {
			*template = stamped
		}
	}
	if delete(annotations, undoKey); lastMark != "" && equality.Semantic.DeepEqual(template, was) {
		Set(workload, undoKey, lastMark)
	}
}
