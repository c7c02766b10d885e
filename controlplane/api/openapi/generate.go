//go:build ignore

// Generate writes the documents. It is run by generate.sh, which makes the package definitions.
package main

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/netip"
	"os"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/api"
	"coracle/controlplane/api/openapi/definitions"
	"coracle/controlplane/api/openapi/document"
	"coracle/controlplane/store"
)

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	dir, err := os.MkdirTemp("", "openapi")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	etcd, err := store.Open(context.Background(), slog.Default(), dir)
	if err != nil {
		return err
	}
	defer etcd.Close()
	none := http.NotFoundHandler()
	server, err := api.New(api.Config{
		Store: etcd, ServiceRange: netip.MustParsePrefix("10.96.0.0/16"),
		PodStreams: map[string]http.Handler{"log": none, "exec": none, "attach": none, "portforward": none},
		Forward:    func(context.Context, *corev1.Pod, int32, io.ReadWriter) error { return nil },
	})
	if err != nil {
		return err
	}
	return document.WriteAll("data", server.Endpoints(), definitions.GetOpenAPIDefinitions)
}
