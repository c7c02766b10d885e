package dashboard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubectl/pkg/cmd/util/podcmd"
	"k8s.io/kubectl/pkg/polymorphichelpers"

	"coracle/cli/dashboard/scene"
)

// A subject is the object that a request is about.
type subject struct{ kind, namespace, name string }

func subjectOf(req *http.Request) subject {
	kind, rest, _ := strings.Cut(req.URL.Query().Get("of"), "/")
	namespace, name, _ := strings.Cut(rest, "/")
	return subject{kind, namespace, name}
}

func answer(find func(*http.Request, subject) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		found, err := find(req, subjectOf(req))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(found) // the browser has gone
	}
}

func (d *Dashboard) why(req *http.Request, of subject) (any, error) {
	return d.cluster.Ask(req.Context(), of.namespace, of.kind+"/"+of.name)
}

type revision struct {
	Number  int64  `json:"number"`
	Created int64  `json:"created"`
	Cause   string `json:"cause"`
}

// history is what `kubectl rollout history` lists, newest first.
func (d *Dashboard) history(req *http.Request, of subject) (any, error) {
	var stored runtime.Object
	var err error
	if apps := d.client.AppsV1(); of.kind == "Deployment" {
		stored, err = apps.ReplicaSets(of.namespace).List(req.Context(), metav1.ListOptions{})
	} else {
		stored, err = apps.ControllerRevisions(of.namespace).List(req.Context(), metav1.ListOptions{})
	}
	if err != nil {
		return nil, err
	}
	return revisionsOf(of, stored)
}

// revisionsOf picks a workload's own from a list of ReplicaSets or ControllerRevisions.
func revisionsOf(of subject, list runtime.Object) ([]revision, error) {
	revisions := []revision{}
	err := meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(metav1.Object)
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == of.kind && owner.Name == of.name {
			revisions = append(revisions, revision{
				scene.RevisionOf(object), object.GetCreationTimestamp().UnixMilli(), object.GetAnnotations()[polymorphichelpers.ChangeCauseAnnotation],
			})
		}
		return nil
	})
	slices.SortFunc(revisions, func(a, b revision) int { return cmp.Compare(b.Number, a.Number) })
	return revisions, err
}

func (d *Dashboard) pod(req *http.Request, of subject) (any, error) {
	pod, err := d.client.CoreV1().Pods(of.namespace).Get(req.Context(), of.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	type container struct {
		Name  string `json:"name"`
		Image string `json:"image"`
	}
	var containers []container
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		containers = append(containers, container{c.Name, c.Image})
	}
	return map[string]any{
		"address": pod.Status.PodIP, "labels": pod.Labels, "containers": containers,
		"main": cmp.Or(pod.Annotations[podcmd.DefaultContainerAnnotationName], containers[0].Name),
	}, nil
}

const logLines = 200

func (d *Dashboard) serveLogs(w http.ResponseWriter, req *http.Request) {
	of := subjectOf(req)
	log, err := d.client.CoreV1().Pods(of.namespace).GetLogs(of.name, &corev1.PodLogOptions{
		Container: req.URL.Query().Get("container"), Follow: true, TailLines: new(int64(logLines)),
	}).Stream(req.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer log.Close()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprint(flushing{w})
	_, _ = io.Copy(flushing{w}, log) // the page sees the end, and asks again
}

func (d *Dashboard) switchHost(req *http.Request, of subject) (any, error) {
	return struct{}{}, d.lab.Do(req.URL.Query().Get("action"), of.name)
}
