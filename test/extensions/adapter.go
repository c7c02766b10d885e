package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
)

type object = map[string]any

// runAdapter serves made-up metrics. As real extension servers do, it learns from the
// cluster's ConfigMap whom to believe, and asks the cluster what each caller may do.
func runAdapter(ctx context.Context) error {
	const trust = "extension-apiserver-authentication"
	cluster := kubernetes.NewForConfigOrDie(config.GetConfigOrDie())
	headers := headerrequest.NewRequestHeaderAuthRequestController(trust, metav1.NamespaceSystem, cluster, "requestheader-username-headers",
		"requestheader-uid-headers", "requestheader-group-headers", "requestheader-extra-headers-prefix", "requestheader-allowed-names")
	authority, err := dynamiccertificates.NewDynamicCAFromConfigMapController("proxy", metav1.NamespaceSystem, trust, "requestheader-client-ca-file", cluster)
	if err != nil {
		return err
	}
	go authority.Run(ctx, 1)
	rights, err := authorizerfactory.DelegatingAuthorizerConfig{SubjectAccessReviewClient: cluster.AuthorizationV1(), WebhookRetryBackoff: &wait.Backoff{Steps: 1}}.New()
	loaded := func(context.Context) (bool, error) { return len(authority.CurrentCABundleContent()) > 0, nil }
	if err := errors.Join(err, headers.RunOnce(ctx), wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, loaded)); err != nil {
		return err
	}
	type list = headerrequest.StringSliceProviderFunc
	callers := headerrequest.NewDynamicVerifyOptionsSecure(authority.VerifyOptions, list(headers.AllowedClientNames),
		list(headers.UsernameHeaders), list(headers.UIDHeaders), list(headers.GroupHeaders), list(headers.ExtraHeaderPrefixes))
	handler := filters.WithAuthorization(adapterPaths(cluster), rights, scheme.Codecs)
	handler = filters.WithAuthentication(handler, callers, filters.Unauthorized(scheme.Codecs), nil, nil)
	server := &http.Server{
		Addr: fmt.Sprint(":", port), TLSConfig: &tls.Config{ClientAuth: tls.RequestClientCert}, ReadHeaderTimeout: time.Minute,
		Handler: filters.WithRequestInfo(filters.WithAuditInit(handler), &request.RequestInfoFactory{APIPrefixes: sets.NewString("apis")}),
	}
	context.AfterFunc(ctx, func() { server.Close() })
	return server.ListenAndServeTLS(certificateDir+"/tls.crt", certificateDir+"/tls.key")
}

func adapterPaths(cluster kubernetes.Interface) http.Handler {
	mux := http.NewServeMux()
	serve := func(pattern string, body func(*http.Request) object) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) { answer(w, body(req)) })
	}
	for version, resource := range map[string]metav1.APIResource{
		"metrics.k8s.io/v1beta1":        {Name: "nodes", Kind: "NodeMetrics", Verbs: []string{"get", "list"}},
		"custom.metrics.k8s.io/v1beta2": {Name: "pods/requests", Kind: "MetricValueList", Namespaced: true, Verbs: []string{"get"}},
		"notes.test/v1":                 {Name: "notes", Kind: "Note", Namespaced: true, Verbs: []string{"deletecollection"}},
	} {
		serve("/apis/"+version, func(*http.Request) object {
			return object{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": []metav1.APIResource{resource}}
		})
	}
	serve("/openapi/v3", func(*http.Request) object { return object{"paths": object{"apis/notes.test/v1": object{}}} })
	serve("/openapi/v3/apis/notes.test/v1", func(*http.Request) object { return object{"openapi": "3.0.0", "info": object{"title": "Notes"}} })
	serve("/apis/metrics.k8s.io/v1beta1/nodes", func(*http.Request) object {
		return object{"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetricsList", "items": []object{
			{"metadata": object{"name": "node1"}, "usage": object{"cpu": "777m", "memory": "777Mi"}},
		}}
	})
	// The pods share 90 requests.
	serve("/apis/custom.metrics.k8s.io/v1beta2/namespaces/{namespace}/pods/*/requests", func(req *http.Request) object {
		var items []object
		if pods, err := cluster.CoreV1().Pods(req.PathValue("namespace")).List(req.Context(), metav1.ListOptions{LabelSelector: req.FormValue("labelSelector")}); err == nil {
			for _, pod := range pods.Items {
				items = append(items, object{"describedObject": object{"name": pod.Name}, "value": fmt.Sprint(90 / len(pods.Items))})
			}
		}
		return object{"items": items}
	})
	serve("/apis/notes.test/v1/caller", func(req *http.Request) object {
		caller, _ := request.UserFrom(req.Context())
		return object{"caller": caller, "authorization": req.Header.Get("Authorization")}
	})
	serve("DELETE /apis/notes.test/v1/namespaces/{namespace}/notes", func(req *http.Request) object {
		log.Print("emptied ", req.PathValue("namespace"))
		return object{}
	})
	return mux
}
