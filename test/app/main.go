// Command app is a small server for tests that can be told to misbehave.
// docs/testing.md lists its flags and paths.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

var (
	port       = flag.Int("port", 8080, "the port for HTTP, and for UDP echo")
	grpcPort   = flag.Int("grpc-port", 0, "the port for the gRPC health service")
	dnsAnswer  = flag.String("dns", "", "serve DNS on port 53, giving this address for every name")
	startDelay = flag.Duration("start-delay", 0, "wait this long before listening")
	readyAfter = flag.Duration("ready-after", 0, "fail /readyz for this long")
	unready    = flag.Bool("unready", false, "fail /readyz until told otherwise")
	exitAfter  = flag.Duration("exit-after", -1, "exit after this long")
	exitCode   = flag.Int("exit-code", 1, "the status for -exit-after")
	ignoreTerm = flag.Bool("ignore-term", false, "log SIGTERM and carry on")
	termDelay  = flag.Duration("term-delay", 0, "keep serving this long after SIGTERM")
	memory     = flag.Int("memory", 0, "hold this many MiB")
	cpu        = flag.Int("cpu", 0, "burn this many millicores")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
	hostname, _ := os.Hostname()
	app := &app{hostname: hostname, version: os.Getenv("APP_VERSION"), health: health.NewServer()}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	log.Printf("starting version %s on %s", app.version, hostname)

	if *exitAfter >= 0 {
		time.AfterFunc(*exitAfter, func() { exit(*exitCode) })
	}
	app.setReady(!*unready && *readyAfter == 0)
	if *readyAfter > 0 {
		time.AfterFunc(*readyAfter, func() { app.setReady(true) })
	}
	app.holdMemory(*memory)
	app.millicores.Store(int64(*cpu))
	go app.burnCPU()
	time.AfterFunc(*startDelay, app.serve)

	for received := range stop {
		log.Printf("got signal: %s", received)
		if !*ignoreTerm {
			time.Sleep(*termDelay)
			exit(0)
		}
	}
}

func exit(code int) {
	log.Printf("exiting with status %d", code)
	os.Exit(code)
}

func (a *app) serve() {
	address := fmt.Sprint(":", *port)
	go a.echo(must(net.ListenPacket("udp", address)))
	if *dnsAnswer != "" {
		go func() { log.Fatal(dns.ListenAndServe(":53", "udp", dns.HandlerFunc(answerEveryName))) }()
	}
	if *webhookName != "" {
		go serveWebhooks()
	}
	if *grpcPort != 0 {
		server := grpc.NewServer()
		grpc_health_v1.RegisterHealthServer(server, a.health)
		listener := must(net.Listen("tcp", fmt.Sprint(":", *grpcPort)))
		go func() { log.Fatal(server.Serve(listener)) }()
	}
	listener := must(net.Listen("tcp", address))
	log.Printf("listening on %d", *port)
	log.Fatal(http.Serve(listener, a.routes()))
}

func answerEveryName(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	if question := query.Question[0]; question.Qtype == dns.TypeA {
		header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP(*dnsAnswer)}}
	}
	_ = w.WriteMsg(reply)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
