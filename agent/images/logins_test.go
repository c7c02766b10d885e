package images

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestLoginsGoOnlyWhereTheyBelong(t *testing.T) {
	logins := readLogins([]*corev1.Secret{
		{Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte("junk")}},
		{Data: map[string][]byte{corev1.DockerConfigKey: []byte(`{"https://index.docker.io/v1/": {"auth": "aHViOnNlY3JldA=="}}`)}},
		{Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(`{"auths": {
			"a.test": {"username": "any"}, "a.test/team": {"username": "team"}, "a.test:5000": {"username": "port"}, "*.b.test": {"username": "wild"}}}`)}},
	})
	for image, want := range map[string]string{
		"docker.io/library/nginx": "hub",
		"a.test/team/app":         "team any",
		"a.test/teammate/app":     "any",
		"a.test:5000/app":         "port",
		"a.test.other.test/app":   "",
		"eu.b.test/app":           "wild",
		"x.eu.b.test/app":         "",
		"eu.b.test:5000/app":      "",
	} {
		host, repository, _ := strings.Cut(image, "/")
		var users []string
		for _, login := range loginsFor(logins, host, repository) {
			users = append(users, login.Username)
		}
		if got := strings.Join(users, " "); got != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}

func TestBadRegistrySettings(t *testing.T) {
	for want, registries := range map[string]Registries{
		"host alone":         {"https://a.test": {}},
		"not a URL":          {"a.test": {Mirrors: []string{"mirror.test:5000"}}},
		"no PEM certificate": {"a.test": {CA: "/etc/ca.pem"}},
	} {
		if err := registries.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
