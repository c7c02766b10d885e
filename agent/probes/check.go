// Package probes asks containers how they are, and runs their lifecycle hooks.
// It reports what it finds, and leaves the consequences to its caller.
package probes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

const (
	// Applications filter their access logs by this prefix.
	probeAgent   = "kube-probe/1.34"
	hookAgent    = "kube-lifecycle/1.34"
	maxOutput    = 10 << 10
	maxRedirects = 10
)

// Patience is how long a container that has just started may take to listen.
const Patience = time.Second

// ErrUnknown marks a check that could not be made, which says nothing about the container.
var ErrUnknown = errors.New("errored and resulted in unknown state")

// Target is a running container.
type Target struct {
	IP    string
	Ports []corev1.ContainerPort
	// Started is when it started.
	Started time.Time
	// Exec runs a command in the container until it or the context ends.
	Exec func(ctx context.Context, command []string) (output string, exitCode int, err error)
	// CutOff, if set, reports whether the pod is being kept from its network.
	CutOff func() bool
}

// age takes a start in the future, after the clock was set back, for one long ago.
func (t Target) age() time.Duration { return time.Since(t.Started).Abs() }

// Check tries a probe once, within its timeout. Nil means success.
func (t Target) Check(ctx context.Context, probe *corev1.Probe) error {
	timeout := seconds(max(probe.TimeoutSeconds, 1))
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch {
	case probe.Exec != nil:
		err := t.run(ctx, probe.Exec.Command)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("command timed out: %q timed out after %s", strings.Join(probe.Exec.Command, " "), timeout)
		}
		return err
	case probe.HTTPGet != nil:
		code, body, err := t.get(ctx, probe.HTTPGet, probeAgent)
		if err == nil && (code < http.StatusOK || code >= http.StatusBadRequest) {
			return fmt.Errorf("HTTP probe failed with statuscode: %d%s", code, excerpt(probe.HTTPGet, body))
		}
		return err
	case probe.TCPSocket != nil:
		return t.connect(ctx, probe.TCPSocket)
	case probe.GRPC != nil:
		return t.askHealth(ctx, probe.GRPC)
	}
	return errors.New("the probe needs one of exec, httpGet, tcpSocket and grpc")
}

// Hook runs a lifecycle hook until it or the context ends. As in Kubernetes,
// any answer to an HTTP hook is a success.
func (t Target) Hook(ctx context.Context, hook *corev1.LifecycleHandler) error {
	switch {
	case hook.Exec != nil:
		return t.run(ctx, hook.Exec.Command)
	case hook.HTTPGet != nil:
		for {
			// A hook comes so soon after the start that the server may not listen yet.
			_, _, err := t.get(ctx, hook.HTTPGet, hookAgent)
			if !errors.Is(err, syscall.ECONNREFUSED) || t.age() >= Patience || sleepUntil(ctx, time.Now().Add(backoff(t.age(), quickGap))) != nil {
				return err
			}
		}
	case hook.Sleep != nil:
		return sleepUntil(ctx, time.Now().Add(time.Duration(hook.Sleep.Seconds)*time.Second))
	}
	return errors.New("the hook needs one of exec, httpGet and sleep")
}

func (t Target) run(ctx context.Context, command []string) error {
	output, code, err := t.Exec(ctx, command)
	if err != nil || code == 0 {
		return err
	}
	if output == "" {
		return fmt.Errorf("command %q exited with %d", strings.Join(command, " "), code)
	}
	return errors.New(output[:min(len(output), maxOutput)])
}

func (t Target) address(host string, port intstr.IntOrString) (string, error) {
	if host == "" {
		host = t.IP
	}
	number := port.IntValue()
	for _, declared := range t.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			number = int(declared.ContainerPort)
		}
	}
	if number == 0 {
		return "", fmt.Errorf("the container declares no port named %q", port.String())
	}
	return net.JoinHostPort(host, strconv.Itoa(number)), nil
}

func (t Target) connect(ctx context.Context, action *corev1.TCPSocketAction) error {
	address, err := t.address(action.Host, action.Port)
	if err != nil {
		return err
	}
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}

// client uses no proxy, and follows redirects only within the host that it asked.
var client = &http.Client{
	Transport: &http.Transport{
		TLSClientConfig:        &tls.Config{InsecureSkipVerify: true}, // no certificate names a pod's address
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 1 << 20,
	},
	CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Hostname() != earlier[0].URL.Hostname() {
			return http.ErrUseLastResponse
		}
		if len(earlier) >= maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	},
}

func (t Target) get(ctx context.Context, action *corev1.HTTPGetAction, agent string) (code int, body []byte, err error) {
	target, err := url.Parse(action.Path)
	if err != nil {
		target = &url.URL{Path: action.Path}
	}
	target.Scheme, target.Opaque = "http", ""
	if action.Scheme == corev1.URISchemeHTTPS {
		target.Scheme = "https"
	}
	if target.Host, err = t.address(action.Host, action.Port); err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return 0, nil, err
	}
	request.Header = headers(action.HTTPHeaders, agent)
	request.Host = request.Header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxOutput))
	return response.StatusCode, body, err
}

// excerpt quotes the start of a reply that is no web page. Another host's reply is not the pod's owner's to read.
func excerpt(action *corev1.HTTPGetAction, body []byte) string {
	text := strings.Join(strings.Fields(string(body)), " ")
	if action.Host != "" || text == "" || text[0] == '<' {
		return ""
	}
	return fmt.Sprintf(", reply: %.120q", text)
}

// headers lets an empty value remove a default.
func headers(given []corev1.HTTPHeader, agent string) http.Header {
	header := http.Header{}
	for _, h := range given {
		header.Add(h.Name, h.Value)
	}
	if header["User-Agent"] == nil {
		header.Set("User-Agent", agent)
	}
	if header["Accept"] == nil {
		header.Set("Accept", "*/*")
	} else if header.Get("Accept") == "" {
		header.Del("Accept")
	}
	return header
}

func (t Target) askHealth(ctx context.Context, action *corev1.GRPCAction) error {
	address := net.JoinHostPort(t.IP, strconv.Itoa(int(action.Port)))
	connection, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithUserAgent(probeAgent))
	if err != nil {
		return err
	}
	defer connection.Close()
	answer, err := health.NewHealthClient(connection).Check(ctx, &health.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	if err != nil {
		return fmt.Errorf("health check of %s: %w", address, err)
	}
	if answer.Status != health.HealthCheckResponse_SERVING {
		return fmt.Errorf("service unhealthy (responded with %q)", answer.Status)
	}
	return nil
}
