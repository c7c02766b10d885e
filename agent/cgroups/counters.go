package cgroups

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"
)

// Counters is what a group has used.
type Counters struct {
	CPU time.Duration
	// Memory is in bytes, and WorkingSet is that less the cache that is easy to drop.
	Memory, WorkingSet int64
}

// Counters reads the group's counters.
func (g Group) Counters() (Counters, error) {
	if !Unified() {
		cpu, cpuErr := readValues(g.file("cpuacct", "cpuacct.usage"))
		used, usedErr := readValues(g.file("memory", "memory.usage_in_bytes"))
		memory, err := readValues(g.file("memory", "memory.stat"))
		return Counters{time.Duration(cpu[""]), used[""], max(0, used[""]-memory["total_inactive_file"])}, errors.Join(cpuErr, usedErr, err)
	}
	cpu, cpuErr := readValues(g.file("", "cpu.stat"))
	memory, err := readValues(g.file("", "memory.stat"))
	used, usedErr := readValues(g.file("", "memory.current"))
	if g == Node && errors.Is(usedErr, fs.ErrNotExist) {
		// The true root has no memory.current.
		used, usedErr = map[string]int64{"": memory["anon"] + memory["file"]}, nil
	}
	return Counters{time.Duration(cpu["usage_usec"]) * time.Microsecond, used[""], max(0, used[""]-memory["inactive_file"])}, errors.Join(cpuErr, usedErr, err)
}

// OOMKilled says whether the kernel killed a process of the group for want of memory.
func (g Group) OOMKilled() bool { return g.oomKills() > 0 }

func (g Group) oomKills() int64 {
	name := "memory.oom_control"
	if Unified() {
		name = "memory.events"
	}
	return g.values("memory", name)["oom_kill"]
}

// readValues parses lines of "key number". A bare number has the empty key.
func readValues(path string) (map[string]int64, error) {
	text, err := os.ReadFile(path)
	values := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		key, number, found := strings.Cut(strings.TrimSpace(line), " ")
		if !found {
			key, number = "", key
		}
		values[key], _ = strconv.ParseInt(number, 10, 64)
	}
	return values, err
}
