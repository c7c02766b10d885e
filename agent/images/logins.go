package images

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const dockerHub = "docker.io"

// login is an entry of a Docker configuration file. The zero value is anonymous.
type login struct {
	Username string `json:"username"`
	Password string `json:"password"`
	// Auth is "username:password" in base64.
	Auth string `json:"auth"`

	// host may have wildcards, and prefix limits the login to some repositories.
	host, prefix string
}

// readLogins lists the logins in pull secrets, the most specific first. It
// skips a secret that it cannot parse, since another may do.
func readLogins(secrets []*corev1.Secret) []login {
	var logins []login
	for _, secret := range secrets {
		if secret == nil {
			continue
		}
		var file struct {
			Auths map[string]login `json:"auths"`
		}
		if json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &file) != nil {
			_ = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &file.Auths)
		}
		for _, server := range slices.Sorted(maps.Keys(file.Auths)) {
			logins = append(logins, file.Auths[server].completed(server))
		}
	}
	slices.SortStableFunc(logins, func(a, b login) int { return cmp.Compare(len(b.prefix), len(a.prefix)) })
	return logins
}

// completed takes a server like "quay.io/team" or "https://index.docker.io/v1/".
func (l login) completed(server string) login {
	if pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(l.Auth, "=")); err == nil && len(pair) > 0 {
		l.Username, l.Password, _ = strings.Cut(string(pair), ":")
	}
	host, prefix, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://")+"/", "/")
	l.host, l.prefix = canonicalHost(host), strings.Trim(strings.TrimPrefix(strings.TrimPrefix(prefix, "v1/"), "v2/"), "/")
	return l
}

func canonicalHost(host string) string {
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return dockerHub
	}
	return host
}

// loginsFor returns the logins that cover a repository, or else the anonymous one.
func loginsFor(logins []login, host, repository string) []login {
	// With dots as slashes, a wildcard stands for one label of the name.
	labels := strings.NewReplacer(".", "/", ":", "/:")
	covering := slices.DeleteFunc(slices.Clone(logins), func(l login) bool {
		matches, _ := path.Match(labels.Replace(l.host), labels.Replace(host))
		return !matches && l.host != host || l.prefix != "" && !strings.HasPrefix(repository+"/", l.prefix+"/")
	})
	if len(covering) == 0 {
		return []login{{}}
	}
	return covering
}
