package ingress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	protobuf "google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"coracle/controlplane/view"
	"coracle/proto"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func annotated(t *testing.T, name, value, path string) *networkingv1.Ingress {
	object := parse[networkingv1.Ingress](t, fmt.Sprintf(
		`spec: {rules: [{http: {paths: [{path: %q, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}`, path))
	if !strings.Contains(name, "/") {
		name = nginxPrefix + name
	}
	object.Annotations = map[string]string{name: value}
	return object
}

func TestAnnotations(t *testing.T) {
	const root = `match: MATCH_SEGMENTS`
	for _, c := range []struct{ name, value, path, route, options string }{
		{"rewrite-target", "/$2st", "/a(/|$)(.*)", `match: MATCH_PATTERN path: "/a(/|$)(.*)" rewrite: "/${2}st"`, ""},
		{"rewrite-target", "/", "/a/", root + ` path: "/a" rewrite: "/"`, ""},
		{"rewrite-target", "/", "/", root, ""},
		{"use-regex", "true", "/a.*", `match: MATCH_PATTERN path: "/a.*"`, ""},
		{"backend-protocol", "grpcs", "/", root + " tls: true http2: true", ""},
		{"whitelist-source-range", "10.0.0.9/24, 192.0.2.1\r\n", "/", root, `allowed: ["10.0.0.0/24", "192.0.2.1/32"]`},
		{"proxy-body-size", "8M", "/", root, "max_body_bytes: 8388608"},
		{"proxy-read-timeout", "600", "/", root, "answer_seconds: 600"},
		{"affinity", "cookie", "/", root, `affinity_cookie: "INGRESSCOOKIE=; Path=/; HttpOnly"`},
		{"example.com/auth", "x", "/", root, ""},
	} {
		want := &proto.Ingress{}
		if err := prototext.Unmarshal(fmt.Appendf(nil, `name: "/" routes {service: "Service web" port: 80 %s} options {%s}`, c.route, c.options), want); err != nil {
			t.Fatal(err)
		}
		object := annotated(t, c.name, c.value, c.path)
		got := Row(view.Of(), object)
		if got.CreatedUnix = 0; !protobuf.Equal(got, want) || len(Read(object).Problems) > 0 {
			t.Errorf("%s: %s gave %v and %v", c.name, c.value, got, Read(object).Problems)
		}
	}
}

func TestNoAnnotationIsIgnored(t *testing.T) {
	for c, closes := range map[[3]string]bool{
		{"proxy-buffering", "on", "/"}: false, {"nginx.org/rewrites", "x", "/"}: false, {"use-regex", "false", "/*"}: false,
		{"auth-url", "http://a", "/"}: true, {"configuration-snippet", "deny all;", "/"}: true, {"ingress.kubernetes.io/auth-type", "basic", "/"}: true,
		{"whitelist-source-range", "", "/"}: true, {"whitelist-source-range", "10.0.0.0/33", "/"}: true, {"canary", "true", "/"}: true,
		{"rewrite-target", "/$host", "/"}: true, {"use-regex", "true", "/(?!a)"}: true, {"upstream-vhost", "a\r\nb: c", "/"}: true,
		{"proxy-body-size", "99999999999g", "/"}: true, {"session-cookie-name", "a;b", "/"}: true,
		{"haproxy.org/allow-list", "10.0.0.0/8", "/"}: true, {"haproxy-ingress.github.io/auth-secret", "a", "/"}: true,
		{"konghq.com/plugins", "key-check", "/"}: true, {"nginx.com/jwt-key", "a", "/"}: true, {"alb.ingress.kubernetes.io/inbound-cidrs", "10.0.0.0/8", "/"}: true,
	} {
		if reading := Read(annotated(t, c[0], c[1], c[2])); len(reading.Problems) != 1 || reading.Closed != closes {
			t.Errorf("%q: closed %v with %v", c, reading.Closed, reading.Problems)
		}
	}
}

func TestAUsersDefaultClassWins(t *testing.T) {
	builtin, classless := Builtin(), &networkingv1.Ingress{}
	builtin.CreationTimestamp = metav1.Now()
	if !Ours(view.Of(builtin), classless) {
		t.Error("an Ingress with no class is not served")
	}
	for _, name := range []string{"a", "z"} {
		other := Builtin()
		other.Name, other.Spec.Controller, other.CreationTimestamp = name, "example.com/other", metav1.NewTime(time.Unix(1, 0))
		if r := view.Of(builtin, other); DefaultClass(r) != other || Ours(r, classless) {
			t.Errorf("the built-in class beat %q", name)
		}
	}
}

func TestOnlyTheKeyPairOfAUsedSecretIsSent(t *testing.T) {
	secret := func(namespace, name string) *corev1.Secret {
		data := map[string][]byte{"tls.crt": []byte("\ufeffchain"), "tls.key": []byte(namespace + name), "other": []byte("private")}
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data}
	}
	object := parse[networkingv1.Ingress](t, `{metadata: {namespace: a}, spec: {tls: [{hosts: [h], secretName: used}, {hosts: [i], secretName: used}]}}`)
	got := Row(view.Of(secret("a", "used"), secret("a", "unused"), secret("b", "used")), object).Certificates
	if want := (&proto.IngressCertificate{Hosts: []string{"h", "i"}, Chain: []byte("chain"), Key: []byte("aused")}); len(got) != 1 || !protobuf.Equal(got[0], want) {
		t.Errorf("got %v", got)
	}
}
