package recorder

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/cli/dashboard/scene"
)

const (
	askPeriod, answerTimeout = 500 * time.Millisecond, 2 * time.Second
	// usagePeriod is how often nodes measure themselves.
	usagePeriod = 5 * time.Second
)

var errSilent = errors.New("it does not answer")

// keepInTouch returns why the server was lost. A watch alone cannot tell that from a quiet cluster.
func (f *follower) keepInTouch(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, askPeriod, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		err := f.client.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
		if errors.Is(err, context.DeadlineExceeded) {
			err = errSilent
		}
		return false, err
	})
}

// persist starts a session after each one that ends.
func (f *follower) persist(ctx context.Context, cause error) {
	for ctx.Err() == nil {
		f.setStatus(Status{Lost: cause.Error()})
		time.Sleep(askPeriod)
		cause = f.watch(ctx, func() {})
	}
}

func (r *Recorder) setStatus(status Status) {
	r.record(func(u *Update) {
		entry := scene.Entry{Subject: scene.Key("Server", "", "")}
		switch was, is := r.status.Lost != "", status.Lost != ""; {
		case was && is:
			return
		case is:
			status.LostAt, entry.Tone, entry.Text = u.Now, scene.Fault, "was lost: "+status.Lost
		case was:
			entry.Tone, entry.Text = scene.Recovery, "answers again"
		}
		if r.status, u.Status = status, &status; entry.Text != "" {
			u.Entries = []scene.Entry{entry}
		}
	})
}

// measure leaves a gap in a node's series while it has no figures, as when it is off.
func (f *follower) measure(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var nodes metrics.NodeMetricsList
		body, err := f.client.RESTClient().Get().AbsPath("/apis", metrics.SchemeGroupVersion.String(), "nodes").SetHeader("Accept", "application/json").DoRaw(ctx)
		if err != nil || json.Unmarshal(body, &nodes) != nil {
			return
		}
		f.record(func(u *Update) {
			for _, node := range nodes.Items {
				u.Points[scene.Key("Node", "", node.Name)] = []Point{{u.Now, node.Usage.Cpu().MilliValue(), node.Usage.Memory().Value() >> 20}}
			}
		})
	}, usagePeriod)
}
