package cgroups

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"coracle/proto"
)

// tick is the unit of cpuacct.stat, on every architecture.
const tick = int64(10 * time.Millisecond)

// Snapshot reads all that monitoring shows of the group. What the kernel does not count is zero.
func (g Group) Snapshot() (*proto.Counters, error) {
	basic, err := g.Counters()
	if err != nil {
		return nil, err
	}
	cpu := g.values("cpu", "cpu.stat")
	c := &proto.Counters{
		Cgroup: string(g), Cpu: int64(basic.CPU), Memory: basic.Memory, WorkingSet: basic.WorkingSet,
		Periods: cpu["nr_periods"], ThrottledPeriods: cpu["nr_throttled"], OomKills: g.oomKills(), Threads: g.number("pids", "pids.current"),
	}
	if Unified() {
		g.readUnified(c, cpu)
	} else {
		g.readLegacy(c, cpu)
	}
	return c, nil
}

func (g Group) readUnified(c *proto.Counters, cpu map[string]int64) {
	c.CpuUser, c.CpuSystem, c.Throttled = cpu["user_usec"]*1000, cpu["system_usec"]*1000, cpu["throttled_usec"]*1000
	memory := g.values("", "memory.stat")
	c.Anonymous, c.Cache, c.Mapped = memory["anon"], memory["file"], memory["file_mapped"]
	c.Faults, c.MajorFaults, c.Swap = memory["pgfault"], memory["pgmajfault"], g.number("", "memory.swap.current")
	c.CpuShares, c.MemoryLimit = g.number("", "cpu.weight")*1024/100, g.number("", "memory.max")
	for quota, period := range g.values("", "cpu.max") {
		c.CpuQuotaMicros, _ = strconv.ParseInt(quota, 10, 64) // "max" is zero
		c.CpuPeriodMicros = period
	}
	for line := range strings.Lines(g.text("", "io.stat")) {
		var number string
		d := &proto.Device{}
		if _, err := fmt.Sscanf(line, "%s rbytes=%d wbytes=%d rios=%d wios=%d", &number, &d.ReadBytes, &d.WrittenBytes, &d.Reads, &d.Writes); err == nil {
			d.Name = DeviceName(number)
			c.Devices = append(c.Devices, d)
		}
	}
}

func (g Group) readLegacy(c *proto.Counters, cpu map[string]int64) {
	modes := g.values("cpuacct", "cpuacct.stat")
	c.CpuUser, c.CpuSystem, c.Throttled = modes["user"]*tick, modes["system"]*tick, cpu["throttled_time"]
	memory := g.values("memory", "memory.stat")
	c.Anonymous, c.Cache, c.Mapped = memory["total_rss"], memory["total_cache"], memory["total_mapped_file"]
	c.Faults, c.MajorFaults, c.Swap = memory["total_pgfault"], memory["total_pgmajfault"], memory["total_swap"]
	c.CpuShares, c.CpuPeriodMicros = g.number("cpu", "cpu.shares"), g.number("cpu", "cpu.cfs_period_us")
	c.CpuQuotaMicros = max(0, g.number("cpu", "cpu.cfs_quota_us"))
	if limit := g.number("memory", "memory.limit_in_bytes"); limit < 1<<62 {
		c.MemoryLimit = limit
	}
	bytes, requests := g.transfers("io_service_bytes"), g.transfers("io_serviced")
	for number, moved := range bytes {
		c.Devices = append(c.Devices, &proto.Device{
			Name: DeviceName(number), ReadBytes: moved["Read"], WrittenBytes: moved["Write"], Reads: requests[number]["Read"], Writes: requests[number]["Write"],
		})
	}
	slices.SortFunc(c.Devices, func(a, b *proto.Device) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

// transfers parses lines like "8:0 Read 4096", and leaves out idle devices.
func (g Group) transfers(name string) map[string]map[string]int64 {
	devices := map[string]map[string]int64{}
	for line := range strings.Lines(g.text("blkio", "blkio.throttle."+name+"_recursive")) {
		var number, kind string
		var count int64
		if _, err := fmt.Sscan(line, &number, &kind, &count); err != nil || count == 0 {
			continue
		}
		if devices[number] == nil {
			devices[number] = map[string]int64{}
		}
		devices[number][kind] = count
	}
	return devices
}

// DeviceName turns "8:0" into "/dev/sda". What is no block device keeps its number.
func DeviceName(number string) string {
	if path, err := os.Readlink("/sys/dev/block/" + number); err == nil {
		return "/dev/" + filepath.Base(path)
	}
	return number
}

// Process returns the ID of one of the group's own processes, or "" if it has none.
func (g Group) Process() string {
	first, _, _ := strings.Cut(g.text("memory", "cgroup.procs"), "\n")
	return first
}

func (g Group) values(controller, name string) map[string]int64 {
	values, _ := readValues(g.file(controller, name))
	return values
}

func (g Group) number(controller, name string) int64 { return g.values(controller, name)[""] }

func (g Group) text(controller, name string) string {
	text, _ := os.ReadFile(g.file(controller, name))
	return string(text)
}
