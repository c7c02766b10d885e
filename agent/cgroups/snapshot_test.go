package cgroups

import (
	"os"
	"path/filepath"
	"testing"

	protobuf "google.golang.org/protobuf/proto"

	"coracle/proto"
)

// The end-to-end scripts read the real files, but only of the version that their machine has.
func TestSnapshotOnCgroupV2(t *testing.T) {
	defer func(dir string, unified func() bool) { mountPoint, Unified = dir, unified }(mountPoint, Unified)
	mountPoint, Unified = t.TempDir(), func() bool { return true }
	want := &proto.Counters{
		Cgroup: "/", Cpu: 9000, CpuUser: 5000, CpuSystem: 4000, Periods: 7, ThrottledPeriods: 3, Throttled: 2000,
		Memory: 900, WorkingSet: 800, Anonymous: 500, Cache: 300, Mapped: 50, Swap: 11, Faults: 12, MajorFaults: 13, OomKills: 1, Threads: 6,
		CpuShares: 512, CpuPeriodMicros: 100000, CpuQuotaMicros: 25000, MemoryLimit: 4096,
		Devices: []*proto.Device{{Name: "4000:1", ReadBytes: 21, WrittenBytes: 22, Reads: 23, Writes: 24}},
	}
	expect := func(files map[string]string) {
		t.Helper()
		for name, text := range files {
			if err := os.WriteFile(filepath.Join(mountPoint, name), []byte(text+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := Node.Snapshot(); err != nil || !protobuf.Equal(got, want) {
			t.Errorf("got %v, %v\nwant %v", got, err, want)
		}
	}
	expect(map[string]string{
		"cpu.stat":       "usage_usec 9\nuser_usec 5\nsystem_usec 4\nnr_periods 7\nnr_throttled 3\nthrottled_usec 2",
		"memory.stat":    "anon 500\nfile 300\nfile_mapped 50\ninactive_file 100\npgfault 12\npgmajfault 13",
		"memory.current": "900", "memory.swap.current": "11", "memory.events": "oom 2\noom_kill 1", "pids.current": "6",
		"cpu.weight": "50", "cpu.max": "25000 100000", "memory.max": "4096",
		"io.stat": "4000:0 \n4000:1 rbytes=21 wbytes=22 rios=23 wios=24 dbytes=0 dios=0",
	})
	want.CpuQuotaMicros, want.MemoryLimit = 0, 0
	expect(map[string]string{"cpu.max": "max 100000", "memory.max": "max"})
}
