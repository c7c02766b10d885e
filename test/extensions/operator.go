package main

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	applyapps "k8s.io/client-go/applyconfigurations/apps/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func newSite() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "web.test/v1", "kind": "Site"}}
}

// runOperator gives each Site a Deployment, and converts Sites between their versions.
func runOperator(ctx context.Context) error {
	operator, err := manager.New(config.GetConfigOrDie(), manager.Options{
		LeaderElection: true, LeaderElectionID: "sites", LeaderElectionReleaseOnCancel: true, RetryPeriod: new(200 * time.Millisecond),
		WebhookServer: webhook.NewServer(webhook.Options{Port: port, CertDir: certificateDir}),
	})
	if err != nil {
		return err
	}
	operator.GetWebhookServer().Register("/convert", http.HandlerFunc(convert))
	err = builder.ControllerManagedBy(operator).For(newSite()).Owns(&appsv1.Deployment{}, builder.OnlyMetadata).Complete(sites{operator.GetClient()})
	if err != nil {
		return err
	}
	return operator.Start(ctx)
}

type sites struct{ client.Client }

func (s sites) Reconcile(ctx context.Context, asked reconcile.Request) (done reconcile.Result, _ error) {
	site := newSite()
	if err := s.Get(ctx, asked.NamespacedName, site); err != nil || site.GetDeletionTimestamp() != nil {
		return done, client.IgnoreNotFound(err)
	}
	replicas, _, _ := unstructured.NestedInt64(site.Object, "spec", "replicas")
	labels := map[string]string{"site": site.GetName()}
	deployment := applyapps.Deployment(site.GetName(), site.GetNamespace()).
		WithOwnerReferences(applymeta.OwnerReference().WithAPIVersion(site.GetAPIVersion()).WithKind(site.GetKind()).
			WithName(site.GetName()).WithUID(site.GetUID()).WithController(true).WithBlockOwnerDeletion(true)).
		WithSpec(applyapps.DeploymentSpec().WithReplicas(int32(replicas)).WithSelector(applymeta.LabelSelector().WithMatchLabels(labels)).
			WithTemplate(applycore.PodTemplateSpec().WithLabels(labels).WithSpec(
				applycore.PodSpec().WithContainers(applycore.Container().WithName("web").WithImage("testapp:1")))))
	if err := s.Apply(ctx, deployment, client.FieldOwner("sites"), client.ForceOwnership); err != nil {
		return done, err
	}
	var ready int64
	if status := deployment.Status; status != nil && status.ReadyReplicas != nil {
		ready = int64(*status.ReadyReplicas)
	}
	site.Object["status"] = map[string]any{"ready": ready, "selector": "site=" + site.GetName(), "operator": os.Getenv("HOSTNAME")}
	return done, s.Status().Update(ctx, site)
}

// convert renames spec.replicas, which v1alpha1 calls spec.copies.
func convert(w http.ResponseWriter, req *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	from, to := "copies", "replicas"
	if review.Request.DesiredAPIVersion == "web.test/v1alpha1" {
		from, to = to, from
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		site := newSite()
		if err := site.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		site.SetAPIVersion(review.Request.DesiredAPIVersion)
		if spec, has := site.Object["spec"].(map[string]any); has && spec[from] != nil {
			site.Object["spec"] = map[string]any{to: spec[from]}
		}
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: site})
	}
	review.Request = nil
	answer(w, review)
}

func answer(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the caller sees the failure
}
