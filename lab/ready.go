package lab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"coracle/internal/nodeready"
)

const (
	bootTimeout = 3 * time.Minute
	retryPause  = 10 * time.Millisecond
	// A program that ends this often while its lab comes up is not going to work.
	hopelessExits = 3
)

// watchBoot returns a context that ends, with the hosts' last words as its
// cause, when a host's program keeps crashing or the lab takes too long.
func (l *Lab) watchBoot(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	done := make(chan struct{})
	go func() {
		defer close(done)
		deadline := time.Now().Add(bootTimeout)
		for pause(ctx, 100*time.Millisecond) == nil {
			for _, h := range l.Hosts {
				if h.Process.Exits() >= hopelessExits || !h.Process.Running() {
					cancel(fmt.Errorf("host %s does not start%s", h.Name, l.lastWords(h)))
				}
			}
			if time.Now().After(deadline) {
				cancel(fmt.Errorf("the nodes are not all Ready after %s%s", bootTimeout, l.lastWords(l.Hosts...)))
			}
		}
	}()
	return ctx, func() { cancel(nil); <-done }
}

func (l *Lab) lastWords(hosts ...*Host) string {
	const count = 20
	var words strings.Builder
	for _, h := range hosts {
		log, _ := os.ReadFile(l.LogFile(h))
		lines := strings.Split(strings.TrimSpace(string(log)), "\n")
		fmt.Fprintf(&words, "\nThe log of %s ends:\n  %s", h.Name, strings.Join(lines[max(0, len(lines)-count):], "\n  "))
	}
	return words.String()
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}

func awaitFile(ctx context.Context, file string) ([]byte, error) {
	for {
		if content, err := os.ReadFile(file); err == nil {
			return content, nil
		}
		if err := pause(ctx, retryPause); err != nil {
			return nil, err
		}
	}
}

// awaitServers returns when every server is a full member, which is when it writes its kubeconfig.
func (l *Lab) awaitServers(ctx context.Context, progress func(string)) error {
	for _, server := range l.WithRole(Server) {
		if _, err := awaitFile(ctx, l.serverFile(server, adminKubeconfig)); err != nil {
			return err
		}
		progress(server.Name + " is Ready")
	}
	return nil
}

// awaitNodes returns when every node is Ready, and notes their pod ranges.
func (l *Lab) awaitNodes(ctx context.Context, progress func(string)) error {
	client, err := l.nodeClient(l.firstServer())
	if err != nil {
		return err
	}
	waiting := l.WithRole(Node)
	observe := func(node *corev1.Node) (done bool) {
		podRange, err := netip.ParsePrefix(node.Spec.PodCIDR)
		i := slices.IndexFunc(waiting, func(h *Host) bool { return h.Name == node.Name })
		if err == nil && i >= 0 && nodeready.Is(node) {
			waiting[i].PodRange = podRange
			waiting = slices.Delete(waiting, i, i+1)
			progress(node.Name + " is Ready")
		}
		return len(waiting) == 0
	}
	// Until the server listens, the watch fails.
	for !watchNodes(ctx, client, observe) {
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
	return nil
}

// watchNodes reports whether observe was done before the watch ended.
func watchNodes(ctx context.Context, client coreclient.NodeInterface, observe func(*corev1.Node) (done bool)) bool {
	watch, err := client.Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return false
	}
	defer watch.Stop()
	for event := range watch.ResultChan() {
		if node, ok := event.Object.(*corev1.Node); ok && observe(node) {
			return true
		}
	}
	return false
}
