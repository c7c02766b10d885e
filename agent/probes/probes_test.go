package probes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func listen(t *testing.T) (net.Listener, int32) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, portOf(listener)
}

func portOf(listener net.Listener) int32 { return int32(listener.Addr().(*net.TCPAddr).Port) }

func TestChecks(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/away":
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/bad", http.StatusFound)
		case r.URL.Path == "/near":
			http.Redirect(w, r, "/bad", http.StatusFound)
		case r.URL.Path == "/bad", r.URL.RawQuery == "named" && r.Host != "shop", !strings.HasPrefix(r.UserAgent(), "kube-probe/"):
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	listener, grpcPort := listen(t)
	server, states := grpc.NewServer(), health.NewServer()
	states.SetServingStatus("sick", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	target := Target{IP: "127.0.0.1", Ports: []corev1.ContainerPort{
		{Name: "web", ContainerPort: portOf(plain.Listener)}, {Name: "tls", ContainerPort: portOf(secure.Listener)},
	}}
	for manifest, want := range map[string]string{
		`httpGet: {port: web}`:                                                            "",
		`httpGet: {port: tls, scheme: HTTPS}`:                                             "",
		`httpGet: {port: web, path: bad}`:                                                 "statuscode: 503",
		`httpGet: {port: web, path: /near}`:                                               "statuscode: 503",
		`httpGet: {port: web, path: /away}`:                                               "",
		`httpGet: {port: web, path: "/?named"}`:                                           "statuscode: 503",
		`httpGet: {port: web, path: "/?named", httpHeaders: [{name: host, value: shop}]}`: "",
		`tcpSocket: {port: web}`:                                                          "",
		`tcpSocket: {port: other}`:                                                        `no port named "other"`,
		fmt.Sprintf(`grpc: {port: %d}`, grpcPort):                                         "",
		fmt.Sprintf(`grpc: {port: %d, service: sick}`, grpcPort):                          "NOT_SERVING",
	} {
		probe := corev1.Probe{TimeoutSeconds: 60}
		if err := yaml.UnmarshalStrict([]byte(manifest), &probe); err != nil {
			t.Fatal(err)
		}
		if err := target.Check(t.Context(), &probe); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", manifest, err, want)
		}
	}
}

// watch returns the first results of an exec probe, like "20s fail!" for a decisive failure.
func watch(t *testing.T, probe corev1.Probe, eager bool, count int, answer func(age time.Duration) error) (results []string) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		probe.Exec, probe.PeriodSeconds, probe.FailureThreshold = &corev1.ExecAction{}, 10, 2
		target := Target{Started: started, Exec: func(context.Context, []string) (string, int, error) { return "", 0, answer(time.Since(started)) }}
		for result := range target.Watch(t.Context(), &probe, eager) {
			text := time.Since(started).String() + map[bool]string{true: " ok", false: " fail"}[result.Err == nil]
			if result.Decisive {
				text += "!"
			}
			if results = append(results, text); len(results) == count {
				return
			}
		}
	})
	return results
}

func TestTimetable(t *testing.T) {
	sick := errors.New("sick")
	wellBetween := func(from, to time.Duration, otherwise error) func(time.Duration) error {
		return func(age time.Duration) error {
			if age < from || age > to {
				return otherwise
			}
			return nil
		}
	}
	for name, c := range map[string]struct {
		probe  corev1.Probe
		eager  bool
		answer func(time.Duration) error
		want   []string
	}{
		"extra tries find a success and never count as failures": {corev1.Probe{}, true,
			wellBetween(120*time.Millisecond, time.Second, sick), []string{"150ms ok!", "10s fail", "20s fail!"}},
		"the initial delay holds": {corev1.Probe{InitialDelaySeconds: 4}, true, wellBetween(0, time.Hour, sick), []string{"4s ok!", "10s ok!"}},
		"successes add up":        {corev1.Probe{SuccessThreshold: 2}, true, wellBetween(0, time.Hour, sick), []string{"0s ok", "10s ok!"}},
		"a success clears failures": {corev1.Probe{}, false,
			wellBetween(15*time.Second, 25*time.Second, sick), []string{"10s fail", "20s ok!", "30s fail", "40s fail!"}},
		"a check that cannot be made decides nothing": {corev1.Probe{}, false, wellBetween(25*time.Second, time.Hour, ErrUnknown), []string{"10s fail", "20s fail", "30s ok!"}},
	} {
		if got := watch(t, c.probe, c.eager, len(c.want), c.answer); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestListenersAreSeen(t *testing.T) {
	_, open := listen(t)
	if err := awaitListeners(t.Context(), "/proc/self/ns/net", []int32{open}); err != nil {
		t.Error(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := awaitListeners(ended, "", []int32{open, 0}); !errors.Is(err, context.Canceled) {
		t.Errorf("waiting for a port that nothing can listen on: %v", err)
	}
}
