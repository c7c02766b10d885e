package pods

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"coracle/agent/netfiles"
	"coracle/agent/network"
	"coracle/agent/pods/lifecycle"
	"coracle/agent/volumes"
)

const (
	hostsPath    = "/etc/hosts"
	resolverPath = "/etc/resolv.conf"
	// The kernel tells nobody how large a folder is, so a sizeLimit has to be polled.
	volumeSurvey = 5 * time.Second
)

// makeFolder records the pod. It need not be durable: all that it stands for
// either lies inside it, is listed by the runtime, or ends with a power cut.
func (w *worker) makeFolder() error { return os.MkdirAll(w.dir, 0o700) }

// ownCopy returns where the pod's copy of a file of /etc is.
func (w *worker) ownCopy(path string) string { return filepath.Join(w.dir, filepath.Base(path)) }

func (w *worker) attach() job {
	pod, begun := w.given.Pod, w.state.Begun()
	return w.warnOnError(nil, "FailedCreatePodSandBox", func(ctx context.Context, record func(func())) error {
		err := w.makeFolder()
		attachment := network.Attachment{IP: w.NodeIP}
		if err == nil && !pod.Spec.HostNetwork {
			attachment, err = w.Fence.Attach(pod, network.Pod{UID: string(w.uid), Namespace: pod.Namespace, HostPorts: w.demand.ports})
		}
		if err == nil && !begun { // else containers have the files, and may have edited them
			err = w.writeNetworkFiles(pod, attachment.IP.String(), record)
		}
		if err == nil && !begun {
			err = w.Fence.AwaitOpen(ctx, pod)
		}
		if err != nil {
			return fmt.Errorf("create the pod's sandbox: %w", err)
		}
		record(func() { w.state.Attached, w.state.IP, w.netns = true, attachment.IP.String(), attachment.NetNS })
		return nil
	})
}

func (w *worker) writeNetworkFiles(pod *corev1.Pod, ip string, record func(func())) (err error) {
	if _, err := netfiles.Hostname(pod, w.Domain); err != nil {
		return err
	}
	var nodeHosts []byte
	if pod.Spec.HostNetwork {
		if nodeHosts, err = os.ReadFile(hostsPath); err != nil {
			return err
		}
	}
	var host netfiles.Resolver
	host.Nameservers, host.Searches, host.Options = w.network.HostResolver()
	cluster := netfiles.Resolver{Nameservers: w.network.Nameservers(), Searches: w.network.SearchDomains(pod.Namespace)}
	resolver, warnings := netfiles.ResolverFor(pod, cluster, host)
	for _, warning := range warnings {
		record(func() { w.event(nil, corev1.EventTypeWarning, "DNSConfigForming", warning) })
	}
	return errors.Join(
		writeFile(w.ownCopy(hostsPath), netfiles.Hosts(pod, ip, w.Domain, string(nodeHosts)), 0o644),
		writeFile(w.ownCopy(resolverPath), resolver.String(), 0o644))
}

// writeFile gives the file its mode whatever the umask.
func writeFile(path, text string, mode os.FileMode) error {
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

func (w *worker) syncVolumes() job {
	inputs, wanted := volumes.Inputs{Assignment: w.given, Allocatable: w.Allocatable, Token: w.cluster.Token, Renewal: w.renewal}, w.state.Volumes.Wanted
	return func(ctx context.Context, record func(func())) error {
		if err := w.makeFolder(); err != nil {
			return err
		}
		outcome := w.volumes.Sync(ctx, inputs)
		record(func() {
			progress := &w.state.Volumes
			progress.Synced, progress.Ready, progress.Refresh = wanted, outcome.Ready, outcome.Refresh
			// A first failure is often only an object that is a moment behind its pod.
			if w.state.Troubles[lifecycle.Task{Action: lifecycle.SyncVolumes}].Count == 0 {
				return
			}
			for _, failure := range outcome.Failures {
				w.event(nil, corev1.EventTypeWarning, "FailedMount", failure.Error())
			}
		})
		return errors.Join(outcome.Failures...)
	}
}

func (w *worker) watchVolumes() job {
	pod := w.given.Pod
	return func(ctx context.Context, record func(func())) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(volumeSurvey):
			}
			if message := w.volumes.Overflow(pod); message != "" {
				record(func() {
					w.state.Failure = &lifecycle.Failure{Reason: "Evicted", Message: message}
					w.event(nil, corev1.EventTypeWarning, "Evicted", message)
				})
				return nil
			}
		}
	}
}

// release frees all that a finished pod holds but its logs.
func (w *worker) release(ctx context.Context, record func(func())) error {
	if err := w.dismantle(func() error { return w.runtime.StopPod(ctx, w.uid) }); err != nil {
		return err
	}
	record(func() { w.state.Released = true })
	return nil
}

func (w *worker) remove(ctx context.Context, record func(func())) error {
	if err := w.dismantle(func() error { return w.runtime.RemovePod(ctx, w.uid) }); err != nil {
		return err
	}
	if err := os.RemoveAll(w.dir); err != nil {
		return err
	}
	record(func() { w.state.Removed = true })
	return nil
}

// dismantle comes after the containers have stopped, so the network need not wait for the rest.
func (w *worker) dismantle(containers func() error) error {
	var both errgroup.Group
	both.Go(func() error { return w.network.Detach(string(w.uid)) })
	both.Go(func() error {
		if err := containers(); err != nil {
			return err
		}
		return w.volumes.Remove()
	})
	return both.Wait()
}
