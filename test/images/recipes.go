package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"coracle/internal/must"
)

func recipes(programs, app string) []recipe {
	nginx, exporter := filepath.Join(programs, "nginx"), filepath.Join(programs, "prometheus-node-exporter")
	base := busybox(filepath.Join(programs, "busybox")).layer()
	web := nginxFiles().withLibrariesOf(nginx).layer()
	nginxImage := func(version string, tags ...string) recipe {
		return recipe{tags, []v1.Layer{base, web, nginxProgram(nginx, version).layer()}, v1.Config{
			Cmd: []string{"nginx", "-g", "daemon off;"}, Env: []string{"NGINX_VERSION=" + version},
			ExposedPorts: map[string]struct{}{"80/tcp": {}}, StopSignal: "SIGQUIT",
		}}
	}
	appLayer := tree{"/app": executable(app)}.layer()
	appImage := func(version string, tags ...string) recipe {
		return recipe{tags, []v1.Layer{base, appLayer}, v1.Config{Entrypoint: []string{"/app"}, Env: []string{"APP_VERSION=" + version}}}
	}
	return []recipe{
		{[]string{"busybox:latest", "busybox:1.35", "busybox:1.36"}, []v1.Layer{base}, v1.Config{Cmd: []string{"sh"}}},
		nginxImage("1.27.0", "nginx:1.27"),
		nginxImage("1.28.0", "nginx:1.28", "nginx:latest"),
		{
			[]string{"prom/node-exporter:latest", "prom/node-exporter:v1.9.1"},
			[]v1.Layer{base, tree{"/bin/node_exporter": executable(exporter)}.withLibrariesOf(exporter).layer()},
			v1.Config{Entrypoint: []string{"/bin/node_exporter"}, User: "nobody"},
		},
		// Kubernetes, which the benchmark also runs, needs a process that reaps orphans in every pod's sandbox.
		{[]string{"sandbox:1"}, []v1.Layer{base}, v1.Config{Entrypoint: []string{"sh", "-c", "while :; do sleep 1000000; done"}}},
		appImage("1", "testapp:1"),
		appImage("2", "testapp:2", "testapp:latest"),
	}
}

func prometheusRecipes(programs, prometheus string) []recipe {
	files := tree{"/bin/prometheus": executable(prometheus), "/prometheus": folder(0o777)}.withLibrariesOf(prometheus)
	return []recipe{{
		[]string{"prom/prometheus:latest", "prom/prometheus:v2.53.3"},
		[]v1.Layer{busybox(filepath.Join(programs, "busybox")).layer(), files.layer()},
		v1.Config{
			Entrypoint: []string{"/bin/prometheus"}, Cmd: []string{"--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"},
			User: "nobody", WorkingDir: "/prometheus",
		},
	}}
}

const (
	users  = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/home:/bin/false\n"
	groups = "root:x:0:\nnogroup:x:65534:\nnobody:x:65534:\n"
)

func busybox(program string) tree {
	files := tree{
		"/etc/passwd": text(users), "/etc/group": text(groups), "/etc/nsswitch.conf": text("hosts: files dns\n"),
		"/tmp": folder(0o1777), "/root": folder(0o700), "/home": folder(0o755), "/usr/bin/env": link("/bin/busybox"),
	}
	for _, applet := range strings.Fields(string(must.Get(exec.Command(program, "--list").Output()))) {
		files["/bin/"+applet] = link("busybox")
	}
	files["/bin/busybox"] = executable(program)
	return files
}

const nginxConf = `user nginx;
worker_processes 1;
error_log /var/log/nginx/error.log notice;
pid /run/nginx.pid;
events {}
http {
    include /etc/nginx/mime.types;
    access_log /var/log/nginx/access.log;
    client_body_temp_path /var/cache/nginx/client_temp;
    proxy_temp_path /var/cache/nginx/proxy_temp;
    fastcgi_temp_path /var/cache/nginx/fastcgi_temp;
    uwsgi_temp_path /var/cache/nginx/uwsgi_temp;
    scgi_temp_path /var/cache/nginx/scgi_temp;
    include /etc/nginx/conf.d/*.conf;
}
`

// nginxFiles are where the official image has them.
func nginxFiles() tree {
	files := tree{
		"/etc/passwd":                      text(users + "nginx:x:101:101:nginx:/nonexistent:/bin/false\n"),
		"/etc/group":                       text(groups + "nginx:x:101:\n"),
		"/etc/nginx/nginx.conf":            text(nginxConf),
		"/etc/nginx/mime.types":            text("types { text/html html; text/plain txt; text/css css; application/json json; }\n"),
		"/etc/nginx/conf.d/default.conf":   text("server {\n    listen 80;\n    root /usr/share/nginx/html;\n}\n"),
		"/usr/share/nginx/html/index.html": text("<title>Welcome to nginx!</title>\n<h1>Welcome to nginx!</h1>\n"),
		"/var/log/nginx/access.log":        link("/dev/stdout"),
		"/var/log/nginx/error.log":         link("/dev/stderr"),
		"/var/cache/nginx":                 folder(0o755),
		"/var/lib/nginx":                   folder(0o755),
		"/run":                             folder(0o755),
		"/var/run":                         link("/run"),
		"/bin/bash":                        link("/usr/bin/bash"),
	}
	for _, tool := range []string{"/usr/bin/bash", "/usr/bin/curl", "/usr/bin/getent"} {
		files[tool] = executable(tool)
		files.withLibrariesOf(tool)
	}
	return files
}

var nginxBanner = regexp.MustCompile(`nginx/1\.\d\d\.\d`)

// nginxProgram is Debian's nginx, relabelled: tutorials watch a rollout by
// `nginx -v` and by the Server header.
func nginxProgram(file, version string) tree {
	program := executable(file)
	banner := nginxBanner.Find(program.content)
	if banner == nil {
		must.Do(fmt.Errorf("%s does not hold its version", file))
	}
	program.content = bytes.ReplaceAll(program.content, banner, []byte("nginx/"+version))
	return tree{"/usr/sbin/nginx": program}
}
