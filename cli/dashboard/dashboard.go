// Package dashboard serves one live page about a cluster, to its user alone, and writes
// the same page as a file. It is a client of the API, with no rights but the user's.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"coracle/cli/dashboard/page"
	"coracle/cli/dashboard/recorder"
	"coracle/cli/why"
)

// Lab is the hosts of a cluster that runs on this machine.
type Lab interface {
	Hosts() (map[string]recorder.Host, error)
	// Do is "kill", "start", "cut", "heal" or "resume".
	Do(action, host string) error
}

// Dashboard is an http.Handler.
type Dashboard struct {
	http.Handler
	title    string
	token    string
	config   *rest.Config
	client   *kubernetes.Clientset
	cluster  *why.Cluster
	lab      Lab
	recorder *recorder.Recorder
}

// New follows a namespace, or with "" all, until ctx ends. Lab may be nil.
func New(ctx context.Context, title string, config *rest.Config, namespace string, lab Lab) (_ *Dashboard, err error) {
	d := &Dashboard{title: title, token: rand.Text(), config: rest.CopyConfig(config), lab: lab}
	if d.recorder, err = recorder.Start(ctx, d.config, namespace); err != nil {
		return nil, err
	}
	if d.client, err = kubernetes.NewForConfig(d.config); err != nil {
		return nil, err
	}
	if d.cluster, err = why.Connect(d.config); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", d.servePage)
	mux.HandleFunc("GET /updates", d.serveUpdates)
	mux.HandleFunc("GET /why", answer(d.why))
	mux.HandleFunc("GET /history", answer(d.history))
	mux.HandleFunc("GET /pod", answer(d.pod))
	mux.HandleFunc("GET /logs", d.serveLogs)
	if lab != nil {
		mux.HandleFunc("POST /host", answer(d.switchHost))
		go d.followHosts(ctx)
	}
	d.Handler = guard(d.token, mux)
	return d, nil
}

// SetFlags gives the flags that each fix repeats, so that kubectl reaches the same cluster.
func (d *Dashboard) SetFlags(flags []string) { d.cluster.Flags = flags }

// Address is where a browser finds a dashboard that is served on listener.
func (d *Dashboard) Address(listener net.Addr) string {
	return fmt.Sprintf("http://%s/?token=%s", listener, d.token)
}

// guard keeps out other users of the machine, who lack the token, and other sites in the
// user's browser. The token is no cookie, because every port of a host gets its cookies.
func guard(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		for name, value := range map[string]string{
			"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY",
		} {
			w.Header().Set(name, value)
		}
		// Any port will do, so that the page works through an SSH tunnel.
		switch host, origin := (&url.URL{Host: req.Host}).Hostname(), req.Header.Get("Origin"); {
		case host != "localhost" && !net.ParseIP(host).IsLoopback():
			http.Error(w, "The dashboard answers only to a loopback address. Open the one that `coracle dashboard` printed.", http.StatusForbidden)
		case origin != "" && origin != "http://"+req.Host:
			http.Error(w, "The dashboard answers only its own page.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(req.URL.Query().Get("token")), []byte(token)) != 1:
			http.Error(w, "The token is missing or wrong. Open the whole address that `coracle dashboard` printed.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, req)
		}
	})
}

func (d *Dashboard) servePage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = page.Write(w, page.Content{Title: d.title}) // the browser has gone
}

// serveUpdates sends server-sent events. A browser that is dropped connects again by itself.
func (d *Dashboard) serveUpdates(w http.ResponseWriter, req *http.Request) {
	update, changes, stop := d.recorder.Follow()
	defer stop()
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, "retry: 1000\n")
	for open := true; open; {
		fmt.Fprint(w, "data: ")
		if json.NewEncoder(w).Encode(update) != nil {
			return
		}
		fmt.Fprint(flushing{w}, "\n")
		select {
		case update, open = <-changes:
		case <-req.Context().Done():
			return
		}
	}
}

type flushing struct{ http.ResponseWriter }

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.ResponseWriter.Write(data)
	if err == nil {
		err = http.NewResponseController(f.ResponseWriter).Flush()
	}
	return n, err
}

// followHosts shows what is done to the lab from a terminal too.
func (d *Dashboard) followHosts(ctx context.Context) {
	for tick := time.Tick(100 * time.Millisecond); ; {
		if hosts, err := d.lab.Hosts(); err == nil { // a lab that is gone shows as a lost server
			d.recorder.SetHosts(hosts)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
