// Package configwatch rolls a workload when a ConfigMap or Secret that it uses
// changes, for coracle/restart-on-change. It goes by their generations, which
// count changes of data, so nothing that it stores derives from a secret's value.
package configwatch

import (
	"encoding/json"
	"fmt"
	"maps"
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
		return p
	}
	workload := stored.(runtime.Object).DeepCopyObject().(view.Object)
	template := annotations.TemplateOf(workload)
	var last seen
	readable := json.Unmarshal([]byte(stored.GetAnnotations()[annotations.ConfigSeenKey]), &last) == nil && last.Version == seenVersion
	next := seen{Version: seenVersion}
	_, next.Template = revision.Name("", template, nil)
	// A new template's pods get the data as it is now.
	fresh := !readable || last.Template != next.Template

	var changed []string
	next.Sources, changed = survey(pass.View, workload, last.Sources)
	write := plan.Write{Verb: plan.UpdateStatus, Object: workload} // which stores annotations, but is no new generation
	if !fresh && len(changed) > 0 {
		if last.Changed.IsZero() {
			last.Changed = pass.Now.UTC()
		}
		if (podset.Judge{Pass: pass, Plan: &p}).Reached(last.Changed.Add(gather)) {
			what := strings.Join(changed, ", ")
			annotations.Set(template, annotations.ConfigChangeKey, pass.Now.UTC().Format(stampLayout)+" "+what)
			_, next.Template = revision.Name("", template, nil)
			write.Verb, write.Done = plan.Update, plan.Normal(stored, "ConfigChanged", "Rolling out because "+what+" changed")
		} else {
			next = last
		}
	}
	encoded, _ := json.Marshal(next) // strings and a recent time
	if string(encoded) != stored.GetAnnotations()[annotations.ConfigSeenKey] {
		annotations.Set(workload, annotations.ConfigSeenKey, string(encoded))
		p.Add(write)
	}
	return p
}

// survey returns the versions of the workload's sources, and the names of those
// whose data running pods lack. A deleted source keeps its last version: new pods could not start without it.
func survey(r *view.Reader, workload view.Object, last map[string]string) (versions map[string]string, changed []string) {
	versions = map[string]string{}
	used := sources(&annotations.TemplateOf(workload).Spec)
	for _, name := range slices.Sorted(maps.Keys(used)) {
		kind, objectName, _ := strings.Cut(name, " ")
		was, known := last[name]
		if source := r.Object(view.Key{Kind: kind, Namespace: workload.GetNamespace(), Name: objectName}); source != nil {
			versions[name] = fmt.Sprintf("%s/%d", source.GetUID(), source.GetGeneration())
			// Pods wait for a required source to appear, but start without an optional one.
			if required := used[name]; versions[name] != was && (known || !required) {
				changed = append(changed, name)
			}
		} else if known {
			versions[name] = was
		}
	}
	return versions, changed
}
