package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

type app struct {
	hostname, version string
	health            *health.Server
	ready, sick       atomic.Bool
	millicores        atomic.Int64
	ballast           atomic.Pointer[[]byte]
}

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, a.identity(r.RemoteAddr)) })
	mux.HandleFunc("/hostname", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, a.hostname) })
	mux.HandleFunc("/headers", func(w http.ResponseWriter, r *http.Request) { _ = r.Write(w) })
	mux.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) { fmt.Fprintln(conn, a.identity(conn.Request().RemoteAddr)) }})
	mux.HandleFunc("/readyz", probe(a.ready.Load))
	mux.HandleFunc("/healthz", probe(func() bool { return !a.sick.Load() }))
	mux.HandleFunc("/log/{text}", func(_ http.ResponseWriter, r *http.Request) { log.Print(r.PathValue("text")) })
	for name, obey := range map[string]func(w http.ResponseWriter, n int){
		"ready":   func(_ http.ResponseWriter, n int) { a.setReady(n != 0) },
		"healthy": func(_ http.ResponseWriter, n int) { a.sick.Store(n == 0) },
		"exit":    func(_ http.ResponseWriter, n int) { time.AfterFunc(20*time.Millisecond, func() { exit(n) }) },
		"memory":  func(_ http.ResponseWriter, n int) { a.holdMemory(n) },
		"cpu":     func(_ http.ResponseWriter, n int) { a.millicores.Store(int64(n)) },
		"sleep":   func(_ http.ResponseWriter, n int) { time.Sleep(time.Duration(n) * time.Millisecond) },
		"status":  func(w http.ResponseWriter, n int) { w.WriteHeader(n) },
		"bytes":   func(w http.ResponseWriter, n int) { _, _ = io.CopyN(w, rand.NewChaCha8([32]byte{}), int64(n)) },
	} {
		mux.HandleFunc("/"+name+"/{n}", func(w http.ResponseWriter, r *http.Request) {
			n, err := strconv.Atoi(r.PathValue("n"))
			if err != nil || n < 0 {
				http.Error(w, "the path must end in a number", http.StatusBadRequest)
				return
			}
			obey(w, n)
		})
	}
	return mux
}

func (a *app) identity(client string) string {
	address, _, _ := net.SplitHostPort(client)
	return fmt.Sprintf("host=%s version=%s client=%s", a.hostname, a.version, address)
}

func probe(passes func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(w, "failing", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (a *app) echo(socket net.PacketConn) {
	packet := make([]byte, 1<<16)
	for {
		n, client, err := socket.ReadFrom(packet)
		if err != nil {
			log.Fatal(err)
		}
		_, _ = socket.WriteTo(fmt.Appendf(nil, "%s echo=%s\n", a.identity(client.String()), bytes.TrimSpace(packet[:n])), client)
	}
}

func (a *app) setReady(ready bool) {
	a.ready.Store(ready)
	status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if ready {
		status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	a.health.SetServingStatus("", status)
}

func (a *app) holdMemory(mebibytes int) {
	ballast := bytes.Repeat([]byte{1}, mebibytes<<20)
	if a.ballast.Swap(&ballast) != nil {
		debug.FreeOSMemory()
	}
}

func (a *app) burnCPU() {
	const period = 100 * time.Millisecond
	for range time.Tick(period) {
		busy := period * time.Duration(a.millicores.Load()) / 1000
		for began := time.Now(); time.Since(began) < busy; {
			continue
		}
	}
}
