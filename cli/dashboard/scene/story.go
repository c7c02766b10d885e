package scene

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Tone says what sort of news an entry is.
type Tone string

// The tones. The last two are those of Kubernetes' own events.
const (
	Fault    Tone = "fault"
	Recovery Tone = "recovery"
	Change   Tone = "change"
	Warning  Tone = "warning"
	Event    Tone = "event"
)

// Entry is a line of the timeline.
type Entry struct {
	// At is in Unix milliseconds.
	At      int64  `json:"at"`
	Tone    Tone   `json:"tone"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

// EntryOf returns the line for an event, without its time.
func EntryOf(event *corev1.Event) Entry {
	about := event.InvolvedObject
	entry := Entry{Tone: Event, Subject: Key(about.Kind, about.Namespace, about.Name), Text: event.Reason + ": " + event.Message}
	if event.Type == corev1.EventTypeWarning {
		entry.Tone = Warning
	}
	return entry
}

// Storyteller tells what changes from scene to scene. It remembers which workloads
// have suffered, so that only they recover.
type Storyteller struct {
	last Scene
	hurt map[string]bool
}

// Tell returns the entries, without their times. The first scene has none.
func (s *Storyteller) Tell(now Scene) (entries []Entry) {
	before := s.last
	if s.last = now; before.Pods == nil {
		s.hurt = map[string]bool{}
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(Changes(before.Nodes, now.Nodes))) {
		if tone, text := nodeNews(before.Nodes, now.Nodes, name); text != "" {
			entries = append(entries, Entry{Tone: tone, Subject: Key("Node", "", name), Text: text})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(Changes(before.Workloads, now.Workloads))) {
		if tone, text := s.workloadNews(before, now, key); text != "" {
			entries = append(entries, Entry{Tone: tone, Subject: key, Text: text})
		}
	}
	return entries
}

func nodeNews(before, now map[string]Node, name string) (Tone, string) {
	old, was := before[name]
	switch node, is := now[name]; {
	case !was:
		return Change, "joined"
	case !is:
		return Change, "was removed"
	case old.Ready && !node.Ready:
		return Fault, "is not ready"
	case !old.Ready && node.Ready:
		return Recovery, "is ready"
	case !old.Cordoned && node.Cordoned:
		return Change, "was cordoned"
	case old.Cordoned && !node.Cordoned:
		return Change, "was uncordoned"
	}
	return "", ""
}

func (s *Storyteller) workloadNews(before, now Scene, key string) (Tone, string) {
	old, was := before.Workloads[key]
	w, is := now.Workloads[key]
	switch whole := w.Ready >= w.Desired; {
	case !was:
		return Change, "was created"
	case !is:
		delete(s.hurt, key)
		return Change, "was deleted"
	case w.Revision != old.Revision && old.Revision != 0:
		return Change, fmt.Sprintf("is rolling out revision %d", w.Revision)
	case w.Paused != old.Paused:
		return Change, map[bool]string{true: "was paused", false: "was resumed"}[w.Paused]
	case w.Job && whole && old.Ready < old.Desired:
		return Change, "is complete"
	case w.Job:
	case s.hurt[key] && whole:
		delete(s.hurt, key)
		return Recovery, fmt.Sprintf("is whole again, with %d ready", w.Ready)
	case w.Desired != old.Desired:
		return Change, fmt.Sprintf("wants %d pods, not %d", w.Desired, old.Desired)
	case !whole && w.Ready < old.Ready && !s.hurt[key] && !rolling(now, key):
		s.hurt[key] = true
		return Fault, fmt.Sprintf("is down to %d of %d ready", w.Ready, w.Desired)
	}
	return "", ""
}

// rolling reports whether the workload has pods of an old revision, which it gives up on purpose.
func rolling(s Scene, workload string) bool {
	for _, pod := range s.Pods {
		if pod.Workload == workload && pod.Revision != s.Workloads[workload].Revision && pod.State != Stranded {
			return true
		}
	}
	return false
}
