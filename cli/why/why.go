// Package why asks a cluster what is wrong with it. It fetches, with no rights
// but the user's, and prints; the package diagnosis decides.
package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"coracle/cli/why/diagnosis"
)

const serverTimeout = 10 * time.Second

// Cluster answers any number of questions over one connection.
type Cluster struct {
	// Flags go into each fix, so that kubectl reaches the same cluster.
	Flags    []string
	client   *kubernetes.Clientset
	metadata metadata.Interface
	dynamic  dynamic.Interface
}

// Connect dials nothing yet.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.DisableCompression, config.WarningHandler = -1, true, rest.NoWarnings{}
	config.UserAgent = rest.DefaultKubernetesUserAgent()
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	http := *shared
	http.Timeout = serverTimeout
	c := &Cluster{}
	if c.client, err = kubernetes.NewForConfigAndClient(config, &http); err != nil {
		return nil, err
	}
	if c.metadata, err = metadata.NewForConfigAndClient(config, &http); err != nil {
		return nil, err
	}
	c.dynamic, err = dynamic.NewForConfigAndClient(config, &http)
	return c, err
}

// Ask diagnoses a target such as "deploy/web", or with "" all of the namespace. The namespace "" is every one.
func (c *Cluster) Ask(ctx context.Context, namespace, target string) (Answer, error) {
	var subject diagnosis.Object
	var object *unstructured.Unstructured
	var err error
	answer := Answer{Subject: "any namespace"}
	if target != "" {
		if object, err = c.get(ctx, namespace, target); err != nil {
			return answer, err
		}
		subject, answer.Subject, namespace = object, object.GetKind()+"/"+object.GetName(), object.GetNamespace()
		if object.GetKind() == "Namespace" {
			namespace = object.GetName()
		}
	} else if namespace != "" {
		answer.Subject = "namespace " + namespace
	}
	cluster, err := c.survey(ctx, namespace, object)
	if err != nil {
		return answer, err
	}
	if target == "" && namespace != "" && !slices.ContainsFunc(cluster.Objects, func(o diagnosis.Object) bool { return o.GetNamespace() != "" }) {
		if _, err := c.get(ctx, "", "namespace/"+namespace); err != nil && !apierrors.IsForbidden(err) {
			return answer, err
		}
	}
	result, err := c.diagnose(ctx, cluster, namespace, subject)
	if err != nil {
		return answer, err
	}
	c.addLogs(ctx, result.Findings)
	answer.Findings, answer.Notes = result.Findings, result.Notes
	if len(cluster.Hidden) > 0 {
		answer.Notes = append(answer.Notes, unchecked+", for lack of rights: "+strings.Join(cluster.Hidden, ", "))
	}
	answer.tidy()
	return answer, nil
}

// diagnose fetches events and open ports only when a first look shows a need for them.
func (c *Cluster) diagnose(ctx context.Context, cluster *diagnosis.Cluster, namespace string, subject diagnosis.Object) (_ diagnosis.Result, err error) {
	cluster.Now = time.Now()
	result := diagnosis.Of(cluster, subject)
	if len(result.Findings)+len(result.Notes) > 0 || slices.ContainsFunc(cluster.Objects, isCronJob) {
		if cluster.Warnings, err = c.warnings(ctx, namespace); apierrors.IsForbidden(err) {
			cluster.Hidden = append(cluster.Hidden, "Event")
		} else if err != nil {
			return result, fmt.Errorf("list events: %w", err)
		}
		result = diagnosis.Of(cluster, subject)
	}
	if len(result.Unseen) > 0 {
		c.listen(ctx, cluster, result.Unseen)
		if result = diagnosis.Of(cluster, subject); len(cluster.Listeners) < len(result.Unseen) {
			result.Notes = append(result.Notes, unchecked+": the ports that some pods listen on, which takes the right to get pods/proxy and a node that answers")
		}
	}
	return result, nil
}

// isCronJob picks the one kind whose trouble may show in events alone.
func isCronJob(object diagnosis.Object) bool {
	return object.GetObjectKind().GroupVersionKind().Kind == "CronJob"
}

func (c *Cluster) get(ctx context.Context, namespace, target string) (*unstructured.Unstructured, error) {
	spelling, name, _ := strings.Cut(target, "/")
	if spelling == "" || name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q is not KIND/NAME, such as deployment/web", target)
	}
	k, err := c.kindCalled(spelling)
	if err != nil {
		return nil, err
	}
	place := ""
	if k.global {
		namespace = ""
	} else if place = " in namespace " + namespace; namespace == "" {
		return nil, fmt.Errorf("a %s is in one namespace; give it with -n, not -A", k.name)
	}
	object, err := c.dynamic.Resource(k.GroupVersionResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no %s %q%s; `kubectl get %s` lists them", k.name, name, place, cmp.Or(k.short, k.Resource))
	}
	return object, err
}
