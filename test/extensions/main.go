// Extensions is what the end-to-end tests install from charts: an operator on
// controller-runtime, or a metrics adapter on k8s.io/apiserver. Both run in a pod,
// serve TLS on port 8443, and find their certificate in /tls.
package main

import (
	"flag"
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	logs "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
)

const (
	port           = 8443
	certificateDir = "/tls"
)

func main() {
	adapter := flag.Bool("adapter", false, "be the metrics adapter, not the operator")
	flag.Parse()
	logs.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	run := runOperator
	if *adapter {
		run = runAdapter
	}
	if err := run(signals.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
