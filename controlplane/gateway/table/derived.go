package table

import (
	"coracle/controlplane/view"
	"coracle/proto"
)

// derived keeps rows, by the subject that they are derived for.
type derived struct {
	due     *view.Due
	tracker *view.Tracker
	rows    map[view.Key]rows
}

// derive makes a subject of each object of the kinds. Others become one when they are due.
func derive(v *view.View, kinds ...string) derived {
	due := view.NewDue()
	return derived{due, v.Track(kinds, due.Add), map[view.Key]rows{}}
}

// refresh derives the due subjects again, and tells of each row that differs. A missing row is nil.
func (d derived) refresh(source func(*view.Reader, view.Key) rows, changed func(entry *proto.Entry, old, current any)) {
	for _, subject := range d.due.Take() {
		old := d.rows[subject]
		var current rows
		d.tracker.Read(subject, func(r *view.Reader) { current = source(r, subject) })
		for key, row := range old {
			if current[key] == nil {
				changed(&proto.Entry{Key: key}, row, nil)
			}
		}
		for key, row := range current {
			if old[key] == nil || !unchanged(old[key], row) {
				changed(&proto.Entry{Key: key, Value: encode(row).GetValue()}, old[key], row)
			}
		}
		if d.rows[subject] = current; len(current) == 0 {
			delete(d.rows, subject)
		}
	}
}
