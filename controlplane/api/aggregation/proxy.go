package aggregation

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"
	clienttransport "k8s.io/client-go/transport"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/view"
)

const (
	// patience is how long a server gets to connect, and to list its resources.
	patience = 5 * time.Second
	// longestSilence is how long it gets to begin any other answer.
	longestSilence = time.Minute
)

func hostOf(service *apiService) string {
	return service.Spec.Service.Name + "." + service.Spec.Service.Namespace + ".svc"
}

// newTransport speaks HTTP/1.1, over which a connection can be upgraded.
func (s *Services) newTransport(service *apiService) (*http.Transport, error) {
	identity, err := s.identity()
	if err != nil {
		return nil, err
	}
	trust := &tls.Config{Certificates: []tls.Certificate{identity}, InsecureSkipVerify: service.Spec.InsecureSkipTLSVerify}
	if len(service.Spec.CABundle) > 0 {
		if trust.RootCAs = x509.NewCertPool(); !trust.RootCAs.AppendCertsFromPEM(service.Spec.CABundle) {
			return nil, errors.New("spec.caBundle holds no certificate in PEM")
		}
	}
	to := service.Spec.Service
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return s.Dial(ctx, to.Namespace, to.Name, *to.Port)
		},
		TLSClientConfig: trust, TLSHandshakeTimeout: patience, ResponseHeaderTimeout: longestSilence,
		MaxIdleConnsPerHost: 8, IdleConnTimeout: freshFor,
	}, nil
}

// ServeHTTP passes on an authorized request.
func (r Remote) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if r.offer == nil {
		endpoint.Refuse(w, req, r.unavailable(r.cause()))
		return
	}
	client := req.Context()
	if strings.TrimSuffix(req.URL.Path, "/") == endpoint.Root(versionOf(r.service)) {
		ctx, cancel := context.WithTimeout(client, patience)
		defer cancel()
		req = req.WithContext(ctx)
	}
	proxy := httputil.ReverseProxy{
		Transport: r.offer.transport, FlushInterval: -1, ModifyResponse: refuseRedirect, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(passed *httputil.ProxyRequest) {
			passed.Out.URL.Scheme, passed.Out.URL.Host, passed.Out.Host = "https", hostOf(r.service), ""
			passed.SetXForwarded()
			passed.Out.Header.Del("Authorization")
			caller, _ := request.UserFrom(client)
			clienttransport.SetAuthProxyHeaders(passed.Out, caller.GetName(), caller.GetUID(), caller.GetGroups(), caller.GetExtra())
		},
		ErrorHandler: func(w http.ResponseWriter, req *http.Request, err error) {
			if client.Err() == nil {
				r.services.due.Add(view.KeyOf(r.service))
			}
			endpoint.Refuse(w, req, r.unavailable(err.Error()))
		},
	}
	proxy.ServeHTTP(w, req)
}

// refuseRedirect keeps a server from sending a client, and its credentials, elsewhere.
func refuseRedirect(response *http.Response) error {
	if response.StatusCode/100 == 3 && response.Header.Get("Location") != "" {
		return errors.New("its server answered with a redirect, which is not passed on")
	}
	return nil
}

func (r Remote) cause() string {
	if c := helper.GetAPIServiceConditionByType(r.service, apiregistrationv1.Available); c != nil && c.Status == apiregistrationv1.ConditionFalse {
		return c.Message
	}
	return "its server has not been checked yet"
}

func (r Remote) unavailable(cause string) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf("APIService %s is not available: %s", r.service.Name, cause))
}
