package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"coracle/internal/must"
)

// workloads are the programs that are not part of a cluster's cost.
var workloads = []string{"nginx", "sleep", "bench", "bash", "unshare"}

func processes() []string { return must.Get(filepath.Glob("/proc/[0-9]*")) }

// networkNamespaces lists those in use. All processes in others belong to a cluster started later.
func networkNamespaces() string {
	var namespaces []string
	for _, process := range processes() {
		if namespace, err := os.Readlink(process + "/ns/net"); err == nil {
			namespaces = append(namespaces, namespace)
		}
	}
	slices.Sort(namespaces)
	return strings.Join(slices.Compact(namespaces), " ")
}

// usage sums the cluster's proportional set size and its CPU time, container runtimes included.
func usage() (mebibytes, cpuSeconds float64) {
	const ticksPerSecond = 100
	for _, process := range processes() {
		namespace, _ := os.Readlink(process + "/ns/net")
		stat, _ := os.ReadFile(process + "/stat")
		rollup, _ := os.ReadFile(process + "/smaps_rollup")
		_, described, _ := strings.Cut(string(stat), "(")
		name, rest, _ := strings.Cut(described, ") ")
		_, pss, found := strings.Cut(string(rollup), "\nPss:")
		if !found || rest == "" || strings.Contains(*inside, namespace) || slices.Contains(workloads, name) {
			continue
		}
		mebibytes += must.Get(strconv.ParseFloat(strings.Fields(pss)[0], 64)) / 1024
		for _, ticks := range strings.Fields(rest)[11:15] { // its own and its ended children's, user and system
			cpuSeconds += must.Get(strconv.ParseFloat(ticks, 64)) / ticksPerSecond
		}
	}
	return mebibytes, cpuSeconds
}

// atRest lets the cluster settle, and then watches it do nothing.
func atRest(label string, settle, window time.Duration) []figure {
	time.Sleep(settle)
	_, before := usage()
	time.Sleep(window)
	memory, after := usage()
	return []figure{
		{fmt.Sprintf("%s, MiB", label), memory},
		{fmt.Sprintf("%s, %% of a core", label), (after - before) / window.Seconds() * 100},
	}
}
