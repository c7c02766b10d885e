package proxy

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"coracle/agent/ingress/router"
	"coracle/internal/ingressport"
)

const (
	maxConnections = 8192 // on each port; more wait in the kernel's queue
	maxHeaderBytes = 64 << 10
	headerTimeout  = 30 * time.Second
	idleTimeout    = 75 * time.Second
)

// listeners holds a server for each open port.
type listeners struct {
	router     func() *router.Router
	selfSigned func() (*tls.Certificate, error)
	closers    map[uint32]func()
}

func newListeners(current func() *router.Router) listeners {
	return listeners{current, sync.OnceValues(selfSigned), map[uint32]func(){}}
}

// keep listens on these ports and no others, and says why it cannot.
func (l listeners) keep(ports []uint32) (failures map[uint32]string) {
	for port, stop := range l.closers {
		if !slices.Contains(ports, port) {
			stop()
			delete(l.closers, port)
		}
	}
	failures = map[uint32]string{}
	for _, port := range ports {
		if l.closers[port] != nil {
			continue
		}
		if listener, err := net.Listen("tcp4", fmt.Sprint(":", port)); err != nil {
			failures[port] = err.Error()
		} else {
			l.closers[port] = l.serve(netutil.LimitListener(listener, maxConnections), ingressport.Port(port) == ingressport.HTTPS)
		}
	}
	return failures
}

// serve returns what frees the port at once, and lets the requests under way finish.
func (l listeners) serve(listener net.Listener, secure bool) (stop func()) {
	server := &http.Server{
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.router().ServeHTTP(w, r) }),
		Protocols: new(http.Protocols), ErrorLog: router.Quiet,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(secure)
	server.Protocols.SetUnencryptedHTTP2(!secure)
	go func() {
		if secure {
			server.TLSConfig = &tls.Config{GetCertificate: l.certificate}
			_ = server.ServeTLS(listener, "", "")
		} else {
			_ = server.Serve(listener)
		}
	}()
	return func() {
		listener.Close()
		go func() { _ = server.Shutdown(context.Background()) }()
	}
}

func (l listeners) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := l.router().Certificate(hello.ServerName); certificate != nil {
		return certificate, nil
	}
	return l.selfSigned()
}

func selfSigned() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Coracle Ingress self-signed certificate"},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(10, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
