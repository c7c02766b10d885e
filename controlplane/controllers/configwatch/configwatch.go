// Package configwatch rolls a workload when a ConfigMap or Secret that it uses
// changes, for coracle/restart-on-change. It goes by their generations, which
// count changes of data, so nothing that it stores derives from a secret's value.
package configwatch

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	// gather lets one apply of several objects, or of a new template too, end in one rollout.
	gather      = time.Second
	seenVersion = 1
	// stampLayout sorts as its times do.
	stampLayout = "2006-01-02T15:04:05.000Z"
)

// seen is what the pods of one template were started with.
type seen struct {
	Version  int    `json:"v"`
	Template string `json:"template"`
	// Sources maps names like "Secret db" to versions. One that has not existed yet is absent.
	Sources map[string]string `json:"sources,omitempty"`
	// Changed is when a change was noticed that has yet to be rolled out.
	Changed time.Time `json:"changed,omitzero"`
	// Began is when the user's template was first seen.
	Began time.Time `json:"began,omitzero"`
}

// Controller plans for the workloads that have revisions.
func Controller() plan.Controller {
	return plan.Controller{
		Name:  "config-change-controller",
		Kinds: []string{view.KindOf[*appsv1.Deployment](), view.KindOf[*appsv1.StatefulSet](), view.KindOf[*appsv1.DaemonSet]()},
		Plan:  planWorkload,
	}
}

func planWorkload(pass plan.Pass) (p plan.Plan) {
	stored := pass.View.Object(pass.Subject)
	if stored == nil || !annotations.RestartsOnChange(stored) || stored.GetDeletionTimestamp() != nil {
		forget(pass, &p)
		return p
	}
	workload := stored.(runtime.Object).DeepCopyObject().(view.Object)
	template := annotations.TemplateOf(workload)
	var last seen
	readable := json.Unmarshal([]byte(stored.GetAnnotations()[annotations.ConfigSeenKey]), &last) == nil && last.Version == seenVersion
	versions, changed := survey(pass, &p, workload, last.Sources)
	next := seen{Version: seenVersion, Sources: versions, Began: last.Began}
	if _, next.Template = revision.Name("", template, nil); !readable || last.Template != next.Template {
		// A new template's pods have the data that was noticed before it. Of other changes, the order is unknown.
		next.Began = pass.Now.UTC()
		changed = slices.DeleteFunc(changed, func(name string) bool { return !readable || !last.Changed.IsZero() || last.Sources[name] == "" })
	}

	write := plan.Write{Verb: plan.UpdateStatus, Object: workload} // which stores annotations, but is no new generation
	switch {
	case len(changed) == 0:
	case pass.Now.Before(next.Began.Add(gather)) && replaceFirstPods(pass, &p, stored):
	case last.Changed.IsZero():
		next.Sources, next.Changed = last.Sources, pass.Now.UTC()
		p.RecheckAt(next.Changed.Add(gather))
	case (podset.Judge{Pass: pass, Plan: &p}).Reached(last.Changed.Add(gather)):
		what := strings.Join(changed, ", ")
		annotations.Set(template, annotations.ConfigChangeKey, pass.Now.UTC().Format(stampLayout)+" "+what)
		_, next.Template = revision.Name("", template, nil)
		write.Verb, write.Done = plan.Update, plan.Normal(stored, "ConfigChanged", "Rolling out because "+what+" changed")
	default:
		next = last
	}
	encoded, _ := json.Marshal(next) // strings and recent times
	if string(encoded) != stored.GetAnnotations()[annotations.ConfigSeenKey] {
		annotations.Set(workload, annotations.ConfigSeenKey, string(encoded))
		p.Add(write)
	}
	return p
}
