package images

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/remotes/docker"

	"coracle/internal/settings"
)

const (
	connectTimeout = 5 * time.Second
	// stallTimeout ends a download that has stopped moving.
	stallTimeout = time.Minute
)

// Registries says how to reach registries, by host as an image's name has it.
type Registries map[string]settings.Registry

// Validate finds the settings that no pull could work with.
func (r Registries) Validate() error {
	for host := range r {
		if strings.Contains(host, "/") {
			return fmt.Errorf("registry %q: name it by its host alone, like docker.io or 10.0.0.5:5000", host)
		}
		if _, err := r.hosts(host, nil); err != nil {
			return err
		}
	}
	return nil
}

// hosts lists where to ask for a registry's images. Each host is given only the login that is meant for it.
func (r Registries) hosts(registry string, loginFor func(host string) login) ([]docker.RegistryHost, error) {
	own := "https://" + registry
	if r[registry].PlainHTTP {
		own = "http://" + registry
	} else if registry == dockerHub {
		own = "https://registry-1.docker.io"
	}
	var hosts []docker.RegistryHost
	for _, address := range slices.Concat(r[registry].Mirrors, []string{own}) {
		location, err := url.Parse(address)
		if err != nil || location.Host == "" || location.Scheme != "http" && location.Scheme != "https" {
			return nil, fmt.Errorf("registry %s: mirror %q is not a URL like https://mirror.example.com", registry, address)
		}
		client, err := newClient(location.Host, r[registry].CA+"\n"+r[location.Host].CA)
		if err != nil {
			return nil, fmt.Errorf("registry %s: %w", registry, err)
		}
		credentials := func(host string) (string, string, error) {
			found := loginFor(canonicalHost(host))
			return found.Username, found.Password, nil
		}
		hosts = append(hosts, docker.RegistryHost{
			Client: client, Scheme: location.Scheme, Host: location.Host,
			Path:         path.Join("/", strings.TrimSuffix(path.Clean("/"+location.Path), "/v2"), "v2"),
			Authorizer:   docker.NewDockerAuthorizer(docker.WithAuthClient(client), docker.WithAuthCreds(credentials)),
			Capabilities: docker.HostCapabilityPull | docker.HostCapabilityResolve,
		})
	}
	return hosts, nil
}

func newClient(host, authorities string) (*http.Client, error) {
	config := &tls.Config{}
	if strings.TrimSpace(authorities) != "" {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, errors.New("ca holds no PEM certificate")
		}
	}
	transport := docker.DefaultHTTPTransport(config)
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn}, nil
	}
	if local, _ := docker.MatchLocalhost(host); local {
		return &http.Client{Transport: docker.NewHTTPFallback(transport)}, nil
	}
	return &http.Client{Transport: transport}, nil
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Read(buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(buffer)
}
