// Package pinning ties each revision to one build of its images, for
// coracle/pin-images, and without it warns of a revision that runs two.
//
// The server asks no registry. A revision's first pods pull their tags afresh,
// the first digest that a node reports becomes the pin, and every pod then names that.
package pinning

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Pin gives a new pod its revision's digests, if its owner asks for that.
func Pin(pod *corev1.Pod, owner, revision view.Object) *corev1.Pod {
	if !annotations.PinsImages(owner) {
		return pod
	}
	pins := annotations.NotesOf(revision).Pins
	for _, container := range containers(&pod.Spec) {
		if pin := pins[container.Image]; pin != "" {
			container.Image = pin
		} else if isTag(container.Image) {
			annotations.Set(pod, annotations.UnpinnedKey, "true")
			if container.ImagePullPolicy != corev1.PullNever {
				container.ImagePullPolicy = corev1.PullAlways // a node's copy of the tag may be old
			}
		}
	}
	return pod
}

// Controller plans for revisions.
func Controller() plan.Controller {
	return plan.Controller{
		Name:  "image-pin-controller",
		Kinds: []string{view.KindOf[*appsv1.ReplicaSet](), view.KindOf[*appsv1.ControllerRevision]()},
		Plan:  planRevision,
	}
}

func planRevision(pass plan.Pass) (p plan.Plan) {
	subject := pass.View.Object(pass.Subject)
	if subject == nil || metav1.GetControllerOfNoCopy(subject) == nil {
		return p
	}
	ref := metav1.GetControllerOfNoCopy(subject)
	workload := pass.View.Object(view.Key{Kind: ref.Kind, Namespace: subject.GetNamespace(), Name: ref.Name})
	if annotations.TemplateOf(workload) == nil {
		return p
	}
	pods, notes := podsOf(pass.View, workload, subject), annotations.NotesOf(subject)
	was := notes.String()
	if annotations.PinsImages(workload) && len(pods) > 0 {
		learn(&notes, templateOf(subject), pods)
	}
	var warning *plan.Event
	if clash := clash(pods); clash != "" && !notes.Mixed {
		notes.Mixed = true
		warning = plan.Warning(workload, "MixedImages", fmt.Sprintf(
			"Revision %s runs two builds of %s; restart the rollout, and name a fixed tag or set %s", subject.GetName(), clash, annotations.PinImagesKey))
	}
	if notes.String() != was {
		noted := subject.(runtime.Object).DeepCopyObject().(view.Object)
		annotations.Set(noted, annotations.NotesKey, notes.String())
		p.Add(plan.Write{Verb: plan.Update, Object: noted, Done: warning})
	}
	if annotations.PinsImages(workload) {
		for _, pod := range pods {
			repin(&p, pod, notes.Pins)
		}
	}
	return p
}

func podsOf(r *view.Reader, workload, subject view.Object) []*corev1.Pod {
	stored, shared := subject.(*appsv1.ControllerRevision)
	owner := subject
	if shared {
		owner = workload
	}
	return slices.DeleteFunc(view.ControlledBy[*corev1.Pod](r, owner), func(pod *corev1.Pod) bool {
		return !podstate.Active(pod) || shared && !revision.Made(stored, pod)
	})
}

func templateOf(subject view.Object) *corev1.PodTemplateSpec {
	if rs, isReplicaSet := subject.(*appsv1.ReplicaSet); isReplicaSet {
		return &rs.Spec.Template
	}
	return revision.Template(subject.(*appsv1.ControllerRevision))
}

// learn pins each tag of the template that has no pin, and that a pod has run.
func learn(notes *annotations.Notes, template *corev1.PodTemplateSpec, pods []*corev1.Pod) {
	if template == nil {
		return
	}
	if notes.Pins == nil {
		notes.Pins = map[string]string{}
	}
	for _, wanted := range containers(&template.Spec) {
		for _, pod := range pods {
			if notes.Pins[wanted.Image] != "" || !isTag(wanted.Image) {
				break
			}
			asWanted := slices.ContainsFunc(containers(&pod.Spec), func(c *corev1.Container) bool { return c.Name == wanted.Name && c.Image == wanted.Image })
			if build := buildOf(pod, wanted.Name); asWanted && build != "" {
				notes.Pins[wanted.Image] = build
			}
		}
	}
}

// repin names the pins in a pod that still names tags. That restarts a container
// only if it runs another build, which one from before the setting is left to do.
func repin(p *plan.Plan, pod *corev1.Pod, pins map[string]string) {
	var pinned *corev1.Pod
	for i, container := range containers(&pod.Spec) {
		pin, build := pins[container.Image], buildOf(pod, container.Name)
		if pin == "" || build != "" && build != pin && !metav1.HasAnnotation(pod.ObjectMeta, annotations.UnpinnedKey) {
			continue
		}
		if pinned == nil {
			pinned = pod.DeepCopy()
			p.Do(plan.Update, pinned)
		}
		containers(&pinned.Spec)[i].Image = pin
	}
}

// clash names a tag that stands for two builds among pods that will not be repinned, or returns "".
func clash(pods []*corev1.Pod) string {
	builds := map[string]string{}
	for _, pod := range pods {
		for _, container := range containers(&pod.Spec) {
			build := buildOf(pod, container.Name)
			if build == "" || metav1.HasAnnotation(pod.ObjectMeta, annotations.UnpinnedKey) {
				continue
			}
			if other := builds[container.Image]; other != "" && other != build {
				return fmt.Sprintf("%s (%s and %s)", container.Image, other, build)
			}
			builds[container.Image] = build
		}
	}
	return ""
}

// buildOf returns the name by digest of the image that a container has run, or "".
func buildOf(pod *corev1.Pod, container string) string {
	for _, status := range podset.ContainerStatuses(pod) {
		if status.Name == container && !isTag(status.ImageID) {
			return status.ImageID
		}
	}
	return ""
}

func isTag(image string) bool { return !strings.Contains(image, "@") }

func containers(spec *corev1.PodSpec) []*corev1.Container {
	all := make([]*corev1.Container, 0, len(spec.InitContainers)+len(spec.Containers))
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}
