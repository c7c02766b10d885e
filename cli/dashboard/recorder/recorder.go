// Package recorder follows a cluster through its API, keeps its scene and its
// timeline, and hands both to any number of pages: all at first, then the changes.
package recorder

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"coracle/cli/dashboard/scene"
)

const (
	// keptEntries is for each tone, so that a flood of events pushes out no fault.
	keptEntries = 500
	keptPoints  = 2000
	// A page that falls this many updates behind is dropped, and starts again.
	backlog = 256
)

// Point is a time in Unix milliseconds and two values: a workload's ready and
// desired replicas, or a node's CPU in thousandths of a core and its memory in MiB.
type Point [3]int64

// Host is a machine of a lab.
type Host struct {
	Role  string `json:"role"`
	State string `json:"state"`
}

// Status is the state of the recorder's own link to the cluster.
type Status struct {
	// Lost is why the server does not answer, and LostAt since when.
	Lost   string `json:"lost"`
	LostAt int64  `json:"lostAt"`
	// Hidden lists the resources that the user has no right to see.
	Hidden []string `json:"hidden"`
}

// Update is what a page is sent. A nil part is one that has gone.
type Update struct {
	// Whole says that it replaces all that came before.
	Whole     bool                       `json:"whole,omitempty"`
	Now       int64                      `json:"now"`
	Status    *Status                    `json:"status,omitempty"`
	Hosts     map[string]*Host           `json:"hosts,omitempty"`
	Nodes     map[string]*scene.Node     `json:"nodes,omitempty"`
	Pods      map[string]*scene.Pod      `json:"pods,omitempty"`
	Workloads map[string]*scene.Workload `json:"workloads,omitempty"`
	Entries   []scene.Entry              `json:"entries,omitempty"`
	// Points holds additions to each series: by the key of a workload or a node, and "" for all workloads.
	Points map[string][]Point `json:"points,omitempty"`
}

// Recorder is safe for concurrent use.
type Recorder struct {
	mu      sync.Mutex
	status  Status
	hosts   map[string]Host
	scene   scene.Scene
	teller  scene.Storyteller
	entries map[scene.Tone][]scene.Entry
	series  map[string][]Point
	pages   map[chan Update]struct{}
}

func newRecorder() *Recorder {
	return &Recorder{entries: map[scene.Tone][]scene.Entry{}, series: map[string][]Point{}, pages: map[chan Update]struct{}{}}
}

// Follow returns all that is known, and a channel of what comes after. That is closed if it is not read.
func (r *Recorder) Follow() (whole Update, changes <-chan Update, stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	whole = Update{
		Whole: true, Now: time.Now().UnixMilli(), Status: new(r.status), Hosts: scene.Changes(nil, r.hosts), Points: maps.Clone(r.series),
		Nodes: scene.Changes(nil, r.scene.Nodes), Pods: scene.Changes(nil, r.scene.Pods), Workloads: scene.Changes(nil, r.scene.Workloads),
	}
	for _, tone := range slices.Sorted(maps.Keys(r.entries)) {
		whole.Entries = append(whole.Entries, r.entries[tone]...)
	}
	slices.SortStableFunc(whole.Entries, func(a, b scene.Entry) int { return cmp.Compare(a.At, b.At) })
	page := make(chan Update, backlog)
	r.pages[page] = struct{}{}
	return whole, page, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.pages, page)
	}
}

// Note adds a line to the timeline.
func (r *Recorder) Note(tone scene.Tone, subject, text string) {
	r.record(func(u *Update) { u.Entries = []scene.Entry{{Tone: tone, Subject: subject, Text: text}} })
}

// SetHosts replaces the lab's hosts, and notes what has been done to them.
func (r *Recorder) SetHosts(hosts map[string]Host) {
	r.record(func(u *Update) {
		u.Hosts = scene.Changes(r.hosts, hosts)
		for _, name := range slices.Sorted(maps.Keys(u.Hosts)) {
			if _, known := r.hosts[name]; known && u.Hosts[name] != nil {
				u.Entries = append(u.Entries, hostNews(name, hosts[name].State))
			}
		}
		r.hosts = hosts
	})
}

func hostNews(name, state string) scene.Entry {
	entry := scene.Entry{Tone: scene.Fault, Subject: scene.Key("Host", "", name), Text: "is " + state}
	if state == "on" {
		entry.Tone = scene.Recovery
	}
	return entry
}

func (r *Recorder) show(now scene.Scene, events []scene.Entry) {
	r.record(func(u *Update) {
		u.Nodes, u.Pods = scene.Changes(r.scene.Nodes, now.Nodes), scene.Changes(r.scene.Pods, now.Pods)
		u.Workloads, u.Entries = scene.Changes(r.scene.Workloads, now.Workloads), append(r.teller.Tell(now), events...)
		r.scene = now
		var total Point
		for key, w := range now.Workloads {
			if !w.Job {
				total[1], total[2] = total[1]+int64(min(w.Ready, w.Desired)), total[2]+int64(w.Desired)
			}
			r.step(u, key, int64(w.Ready), int64(w.Desired))
		}
		r.step(u, "", total[1], total[2])
		for name, node := range u.Nodes {
			if node == nil {
				delete(r.series, scene.Key("Node", "", name))
			}
		}
		for key, w := range u.Workloads {
			if w == nil {
				delete(r.series, key)
			}
		}
	})
}

// step adds a point to a series unless it ends at those values.
func (r *Recorder) step(u *Update, key string, ready, desired int64) {
	if series := r.series[key]; len(series) == 0 || [2]int64(series[len(series)-1][1:]) != [2]int64{ready, desired} {
		u.Points[key] = []Point{{u.Now, ready, desired}}
	}
}

// record keeps the entries and points that change puts in an update, and sends that to every page.
func (r *Recorder) record(change func(*Update)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := Update{Now: time.Now().UnixMilli(), Points: map[string][]Point{}}
	change(&u)
	if u.Status == nil && len(u.Hosts)+len(u.Nodes)+len(u.Pods)+len(u.Workloads)+len(u.Entries)+len(u.Points) == 0 {
		return
	}
	for i := range u.Entries {
		entry := &u.Entries[i]
		entry.At = cmp.Or(entry.At, u.Now)
		r.entries[entry.Tone] = latest(append(r.entries[entry.Tone], *entry), keptEntries)
	}
	for key, points := range u.Points {
		r.series[key] = latest(append(r.series[key], points...), keptPoints)
	}
	for page := range r.pages {
		select {
		case page <- u:
		default:
			close(page)
			delete(r.pages, page)
		}
	}
}

func latest[T any](all []T, count int) []T { return all[max(0, len(all)-count):] }
