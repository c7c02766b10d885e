package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"coracle/internal/must"
)

// The cases here time kubectl and Helm from start to end, as a user would.

const (
	target    = "target"
	largeFile = 50 << 20
)

func command(program string, args ...string) []byte {
	cmd := exec.Command(program, args...)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		must.Do(fmt.Errorf("%s: %w: %s", cmd, err, &complaints))
	}
	return output
}

func kubectl(args ...string) []byte { return command("kubectl", args...) }

func inTarget(script string) []byte { return kubectl("exec", target, "--", "sh", "-c", script) }

func expect(what string, got, want int) {
	if got != want {
		must.Do(fmt.Errorf("%s: got %d, want %d", what, got, want))
	}
}

// startTarget runs an nginx pod for kubectl to work on.
func (c *cluster) startTarget() (remove func()) {
	c.startPod(target)
	return func() { c.remove(c.CoreV1().Pods(namespace), target) }
}

func execCase(c *cluster) []figure {
	defer c.startTarget()()
	return []figure{{"kubectl exec, s", typical(21, func() { expect("bytes echoed", len(inTarget("echo hello")), len("hello\n")) })}}
}

func logs(c *cluster) []figure {
	const lines = 50_000
	defer c.startTarget()()
	inTarget(fmt.Sprintf("seq %d >/proc/1/fd/1", lines))
	for deadline := time.Now().Add(patience); string(kubectl("logs", target, "--tail=1")) != fmt.Sprintln(lines); {
		if time.Now().After(deadline) {
			must.Do(errors.New("the log lacks its last line"))
		}
	}
	read := func(count int) float64 {
		return typical(11, func() {
			expect("lines of log", bytes.Count(kubectl("logs", target, fmt.Sprint("--tail=", count)), []byte("\n")), count)
		})
	}
	return []figure{{"kubectl logs, 10 lines, s", read(10)}, {"kubectl logs, 50,000 lines, s", read(lines)}}
}

func cp(c *cluster) []figure {
	defer c.startTarget()()
	content, sent, received := make([]byte, largeFile), filepath.Join(c.scratch, "sent"), filepath.Join(c.scratch, "received")
	must.Get(rand.Read(content))
	must.Do(os.WriteFile(sent, content, 0o644))
	figures := []figure{
		{"kubectl cp, 50 MiB in, s", typical(5, func() { kubectl("cp", sent, target+":/tmp/file") })},
		{"kubectl cp, 50 MiB out, s", typical(5, func() { kubectl("cp", target+":/tmp/file", received) })},
	}
	expect("comparison of the copy", bytes.Compare(content, must.Get(os.ReadFile(received))), 0)
	return figures
}

func portForward(c *cluster) []figure {
	defer c.startTarget()()
	inTarget(fmt.Sprintf("head -c %d /dev/urandom >/usr/share/nginx/html/large", largeFile))
	forwarder := exec.Command("kubectl", "port-forward", target, ":80")
	announcements := bufio.NewReader(must.Get(forwarder.StdoutPipe()))
	must.Do(forwarder.Start())
	defer func() { _, _ = forwarder.Process.Kill(), forwarder.Wait() }()
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(must.Get(announcements.ReadString('\n')))
	go func() { _, _ = io.Copy(io.Discard, announcements) }()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	fetch := func(path string) int {
		reply := must.Get(client.Get("http://" + address + path))
		defer reply.Body.Close()
		expect("HTTP status", reply.StatusCode, http.StatusOK)
		return int(must.Get(io.Copy(io.Discard, reply.Body)))
	}
	return []figure{
		{"port-forward, 100 connections, s", typical(3, func() {
			for range 100 {
				fetch("/")
			}
		})},
		{"port-forward, 50 MiB, s", typical(5, func() { expect("bytes forwarded", fetch("/large"), largeFile) })},
	}
}

const appliedPair = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: applied%[1]d}, data: {round: "%[2]d"}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: applied%[1]d}, spec: {replicas: 0, selector: {matchLabels: {app: applied%[1]d}},
  template: {metadata: {labels: {app: applied%[1]d}}, spec: {containers: [{name: main, image: "nginx:1.27", args: ["%[2]d"]}]}}}}
`

func apply(c *cluster) []figure {
	file, round := filepath.Join(c.scratch, "objects.yaml"), 0
	applyNext := func(flags ...string) {
		round++
		var manifest strings.Builder
		for n := range 100 {
			fmt.Fprintf(&manifest, appliedPair, n, round)
		}
		must.Do(os.WriteFile(file, []byte(manifest.String()), 0o644))
		kubectl(append([]string{"apply", "-f", file}, flags...)...)
	}
	defer kubectl("delete", "-f", file, "--wait=false")
	return []figure{
		{"kubectl apply, 200 new objects, s", seconds(func() { applyNext() })},
		{"kubectl apply, 200 changes, s", typical(3, func() { applyNext() })},
		{"the same, server-side, s", typical(3, func() { applyNext("--server-side", "--force-conflicts") })},
	}
}

func helm(c *cluster) []figure {
	chart := filepath.Join(c.scratch, "shop")
	command("helm", "create", chart)
	timed := func(name string, args ...string) figure {
		return figure{name, seconds(func() { command("helm", append(args, "--wait")...) })}
	}
	return []figure{
		timed("helm install, s", "install", "shop", chart, "--set", "replicaCount=3,image.tag=1.27"),
		timed("helm upgrade, s", "upgrade", "shop", chart, "--set", "replicaCount=3,image.tag=1.28"),
		timed("helm rollback, s", "rollback", "shop"),
		timed("helm uninstall, s", "uninstall", "shop"),
	}
}
