package streams

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/gateway"
	"coracle/proto"
)

func (h *Handlers) serveLog(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) error {
	options, err := logOptions(r.URL.Query())
	if err != nil {
		return err
	}
	if options.Container, err = chooseContainer(pod, options.Container); err != nil {
		return err
	}
	if pod.Spec.NodeName == "" {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	if err := checkHasLog(pod, options); err != nil {
		return err
	}
	encoded, err := options.Marshal()
	if err != nil {
		return err
	}
	session := sessionFor(pod, options.Container)
	session.Action = &proto.SessionRequest_Logs{Logs: encoded}
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := &flusher{to: w}
	_, err = h.Gateway.RunSession(r.Context(), pod.Spec.NodeName, session, gateway.Streams{Stdout: out, Stderr: out})
	switch {
	case err == nil:
		return nil
	case out.begun:
		panic(http.ErrAbortHandler) // so that a cut log does not pass for a whole one
	}
	return badRequest("get the log of container %q in pod %q: %v", options.Container, pod.Name, err)
}

func logOptions(values url.Values) (*corev1.PodLogOptions, error) {
	q := query{Values: values}
	options := &corev1.PodLogOptions{
		Container: q.Get("container"), Follow: q.flag("follow"), Previous: q.flag("previous"), Timestamps: q.flag("timestamps"),
		SinceSeconds: q.number("sinceSeconds", 1), TailLines: q.number("tailLines", 0), LimitBytes: q.number("limitBytes", 1),
	}
	if q.Has("sinceTime") {
		since, err := time.Parse(time.RFC3339, q.Get("sinceTime"))
		if err != nil {
			q.refuse("sinceTime is %q; write it like 2006-01-02T15:04:05Z", q.Get("sinceTime"))
		}
		options.SinceTime = &metav1.Time{Time: since}
	}
	if options.SinceTime != nil && options.SinceSeconds != nil {
		q.refuse("at most one of sinceTime and sinceSeconds may be given")
	}
	if stream := q.Get("stream"); stream != "" && stream != corev1.LogStreamAll {
		q.refuse("stream is %q, but a log's stdout and stderr are served only together", stream)
	}
	return options, q.fault
}

// checkHasLog says why a container has not run yet, in the words that kubectl's users know.
func checkHasLog(pod *corev1.Pod, options *corev1.PodLogOptions) error {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
	status := corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}}
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == options.Container }); i >= 0 {
		status = statuses[i]
	}
	switch {
	case status.LastTerminationState.Terminated != nil:
		return nil
	case options.Previous:
		return badRequest("previous terminated container %q in pod %q not found", options.Container, pod.Name)
	case status.State.Waiting == nil:
		return nil
	}
	reason := status.State.Waiting.Reason
	switch reason {
	case "ErrImagePull":
		reason = "image can't be pulled"
	case "ImagePullBackOff":
		reason = "trying and failing to pull image"
	}
	return badRequest("container %q in pod %q is waiting to start: %s", options.Container, pod.Name, reason)
}

// flusher sends each write to the client at once.
type flusher struct {
	to    http.ResponseWriter
	begun bool
}

func (f *flusher) Write(data []byte) (int, error) {
	f.begun = true
	n, err := f.to.Write(data)
	if err == nil {
		err = http.NewResponseController(f.to).Flush()
	}
	return n, err
}
