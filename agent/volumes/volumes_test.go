package volumes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"coracle/internal/localvolume"
)

// fixture is a pod whose one volume, v, is on a real file system.
type fixture struct {
	*testing.T
	*Set
	in     Inputs
	root   string
	store  *Store
	issued int
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T, volume, podSpec string) *fixture {
	f := &fixture{T: t, root: t.TempDir()}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", Labels: map[string]string{"b": "2", "a": `"1"`}}}
	spec := fmt.Sprintf("{volumes: [{name: v, %s}], containers: [{name: c, volumeMounts: [{name: v}]}], %s}", volume, podSpec)
	must(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "ROOT", f.root)), &pod.Spec))
	var err error
	f.store, err = Open(filepath.Join(f.root, "run"), filepath.Join(f.root, "local"))
	must(t, err)
	t.Cleanup(func() { must(t, removeTrees(filepath.Join(f.root, "run"))) })
	f.in.Pod = pod
	f.in.ConfigMaps = map[string]*corev1.ConfigMap{"map": {Data: map[string]string{"a": "1"}, BinaryData: map[string][]byte{"b": {'2'}}}}
	f.in.Secrets = map[string]*corev1.Secret{"secret": {Data: map[string][]byte{"s": []byte("hush")}}}
	f.in.Token = func(_ context.Context, _ *corev1.Pod, _ string, lifetime time.Duration) (string, time.Time, error) {
		f.issued++
		return fmt.Sprint("token", f.issued), time.Now().Add(lifetime), nil
	}
	f.restartAgent()
	return f
}

func (f *fixture) restartAgent() { f.Set = f.store.Pod("uid", filepath.Join(f.root, "pod")) }

func (f *fixture) sync() (dir string) {
	f.Helper()
	must(f.T, f.Sync(f.Context(), f.in).Failures...)
	dir, _, err := f.Source("v", "", "")
	must(f.T, err)
	return dir
}

// listing shows what a container would, like "a 644 0:0 text".
func listing(t *testing.T, dir string) string {
	t.Helper()
	var lines []string
	top, _ := filepath.Glob(dir + "/[^.]*")
	nested, _ := filepath.Glob(dir + "/[^.]*/*")
	for _, path := range slices.Concat(top, nested) {
		var stat syscall.Stat_t
		must(t, syscall.Stat(path, &stat))
		data, _ := os.ReadFile(path)
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %o %d:%d %s", path[len(dir)+1:], stat.Mode&0o7777, stat.Uid, stat.Gid, data)))
	}
	return strings.Join(lines, "|")
}

func TestProjections(t *testing.T) {
	const token = `projected: {sources: [{serviceAccountToken: {path: t}}, {secret: {name: secret}}]}`
	for _, c := range []struct{ volume, spec, want string }{
		{`configMap: {name: map}`, ``, "a 644 0:0 1|b 644 0:0 2"},
		{`configMap: {name: map, defaultMode: 0700, items: [{key: a, path: d/x}, {key: b, path: z, mode: 0666}]}`, ``, "d 755 0:0|z 666 0:0 2|d/x 700 0:0 1"},
		{`configMap: {name: absent, optional: true}`, ``, ""},
		{`secret: {secretName: secret, optional: true, items: [{key: absent, path: x}]}`, ``, ""},
		{`secret: {secretName: secret, defaultMode: 0400}`, `securityContext: {fsGroup: 7}`, "s 440 0:7 hush"},
		{`downwardAPI: {items: [{path: l, fieldRef: {fieldPath: metadata.labels}}]}`, ``, "l 644 0:0 a=\"\\\"1\\\"\"\nb=\"2\""},
		{token, ``, "s 644 0:0 hush|t 644 0:0 token1"},
		{token, `securityContext: {runAsUser: 5}`, "s 644 0:0 hush|t 600 5:0 token1"},
		{token, `securityContext: {fsGroup: 7}`, "s 644 0:7 hush|t 640 0:7 token1"},
	} {
		f := newFixture(t, c.volume, c.spec)
		if got := listing(t, f.sync()); got != c.want {
			t.Errorf("%s: got %q", c.volume, got)
		}
		var filesystem unix.Statfs_t
		if must(t, unix.Statfs(f.sync(), &filesystem)); filesystem.Type != unix.TMPFS_MAGIC {
			t.Errorf("%s is on a disk", c.volume)
		}
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	for volume, want := range map[string]string{
		`configMap: {name: absent}`:                             `volume "v" : configmap "absent" not found`,
		`secret: {secretName: secret, items: [{key: k}]}`:       `secret "secret" has no key "k"`,
		`configMap: {name: map, items: [{key: a, path: ../x}]}`: `must be relative`,
		`hostPath: {path: ROOT/absent, type: Directory}`:        `is not a directory`,
		`hostPath: {path: ROOT, type: FileOrCreate}`:            `is not a file`,
		`persistentVolumeClaim: {claimName: c}`:                 `is not bound`,
		`csi: {driver: d}`:                                      `not supported`,
	} {
		f := newFixture(t, volume, ``)
		if outcome := f.Sync(t.Context(), f.in); outcome.Ready || !strings.Contains(fmt.Sprint(outcome.Failures), want) {
			t.Errorf("%s: got %v", volume, outcome)
		}
	}
}

func TestProjectedFilesHaveALimit(t *testing.T) {
	f := newFixture(t, `configMap: {name: map, items: [`+strings.Repeat(`{key: big, path: x},`, 100)+`]}`, ``)
	f.in.ConfigMaps["map"].Data["big"] = strings.Repeat("x", 1<<20)
	if outcome := f.Sync(t.Context(), f.in); outcome.Ready || !strings.Contains(fmt.Sprint(outcome.Failures), "exceed 64 MiB") {
		t.Errorf("got %v", outcome)
	}
}

func TestUpdates(t *testing.T) {
	f := newFixture(t, `configMap: {name: map}`, ``)
	version := func() string {
		target, err := os.Readlink(filepath.Join(f.sync(), current))
		must(t, err)
		return target
	}
	first := version()
	if f.restartAgent(); version() != first {
		t.Error("unchanged content was written again")
	}
	f.in.ConfigMaps["map"] = &corev1.ConfigMap{Data: map[string]string{"b": "3", "c": "4"}}
	dir := f.sync()
	delete(f.in.ConfigMaps, "map")
	f.restartAgent()
	if outcome := f.Sync(t.Context(), f.in); !outcome.Ready || len(outcome.Failures) != 1 {
		t.Errorf("with its source deleted: %v", outcome)
	}
	if entries, _ := os.ReadDir(dir); listing(t, dir) != "b 644 0:0 3|c 644 0:0 4" || len(entries) != 4 {
		t.Errorf("got %q in %v", listing(t, dir), entries)
	}
}

func TestATokenIsRenewedWhenDue(t *testing.T) {
	f := newFixture(t, `projected: {sources: [{serviceAccountToken: {path: t, expirationSeconds: 1000}}]}`, ``)
	f.sync()
	if due := time.Until(f.Sync(t.Context(), f.in).Refresh); f.issued != 1 || due > 800*time.Second || due < 500*time.Second {
		t.Errorf("%d tokens issued, and the next is due in %s", f.issued, due)
	}
	f.tokens[tokenKey{lifetime: 1000 * time.Second}] = token{refresh: time.Now()}
	if got := listing(t, f.sync()); got != "t 644 0:0 token2" {
		t.Error(got)
	}
	f.in.Renewal++
	f.sync()
	if got := listing(t, f.sync()); got != "t 644 0:0 token3" {
		t.Errorf("after a jump of the clock: %s", got)
	}
}

func TestSizeLimits(t *testing.T) {
	big := make([]byte, 2<<20)
	f := newFixture(t, `emptyDir: {medium: Memory, sizeLimit: 1Mi}`, ``)
	if err := os.WriteFile(filepath.Join(f.sync(), "big"), big, 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("overfilling memory: %v", err)
	}
	f = newFixture(t, `emptyDir: {sizeLimit: 1Mi}`, ``)
	dir := f.sync()
	before := f.Overflow(f.in.Pod)
	must(t, os.WriteFile(filepath.Join(dir, "big"), big, 0o600))
	if after := f.Overflow(f.in.Pod); before != "" || !strings.Contains(after, `"v" exceeds the limit "1Mi"`) {
		t.Errorf("overfilling the disk: %q, then %q", before, after)
	}
}

func TestALocalVolumeIsMadeGroupedKeptAndDiscarded(t *testing.T) {
	f := newFixture(t, `persistentVolumeClaim: {claimName: c}`, `securityContext: {fsGroup: 7}`)
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv", Annotations: map[string]string{localvolume.ProvisionedBy: localvolume.Provisioner}}}
	volume.Spec.Local = &corev1.LocalVolumeSource{Path: filepath.Join(f.localRoot, "pv")}
	f.in.Volumes = map[string]*corev1.PersistentVolume{"c": volume}
	dir, outside := f.sync(), filepath.Join(f.root, "outside")
	must(t, os.WriteFile(dir+"/data", []byte("x"), 0o600), os.WriteFile(outside, nil, 0o600), os.Symlink(outside, dir+"/link"))
	f.restartAgent()
	if got := listing(t, f.sync()); got != "data 600 0:7 x|link 600 0:0" {
		t.Errorf("after adoption: %s", got)
	}
	must(t, f.Remove())
	if got := listing(t, f.sync()); got != "data 660 0:7 x|link 600 0:0" {
		t.Errorf("in the next pod: %s", got)
	}
	for _, name := range []string{"", ".", "..", "../outside", "pv/data"} {
		if RemoveLocal(f.localRoot, name) == nil {
			t.Errorf("removed %q", name)
		}
	}
	must(t, RemoveLocal(f.localRoot, "pv"), RemoveLocal(f.localRoot, "pv"))
	if _, err := os.Stat(outside); err != nil || listing(t, f.localRoot) != "" {
		t.Errorf("after discarding: %v, %s", err, listing(t, f.localRoot))
	}
	volume.Annotations[localvolume.UsedAnnotation] = "true"
	f.restartAgent()
	if outcome := f.Sync(t.Context(), f.in); outcome.Ready || listing(t, f.localRoot) != "" {
		t.Errorf("an empty folder stands in for lost data: %v", outcome)
	}
}

func TestRemovalStopsAtMounts(t *testing.T) {
	f := newFixture(t, `emptyDir: {}`, ``)
	inner, precious := filepath.Join(f.sync(), "a", "b"), filepath.Join(f.root, "precious")
	must(t, os.MkdirAll(inner, 0o700), os.Mkdir(precious, 0o700), os.WriteFile(precious+"/data", nil, 0o600))
	must(t, unix.Mount(precious, inner, "", unix.MS_BIND, ""), f.Remove())
	if _, err := os.Stat(f.disk); !errors.Is(err, fs.ErrNotExist) || listing(t, precious) != "data 600 0:0" {
		t.Errorf("the volume: %v; what was mounted in it: %q", err, listing(t, precious))
	}
}

func TestSubPathStaysInside(t *testing.T) {
	f := newFixture(t, `hostPath: {path: ROOT/volume, type: DirectoryOrCreate}`, ``)
	dir, outside := f.sync(), filepath.Join(f.root, "outside")
	must(t, os.Mkdir(outside, 0o700), os.WriteFile(outside+"/foreign", nil, 0o600), os.WriteFile(dir+"/file", []byte("mine"), 0o600),
		os.Symlink(outside, dir+"/absolute"), os.Symlink("../outside", dir+"/relative"), os.Symlink("file", dir+"/inner"))
	for _, subPath := range []string{"../outside", "/etc", "absolute", "relative", "relative/new"} {
		if _, _, err := f.Source("v", subPath, "slot"); err == nil {
			t.Errorf("mounted %s", subPath)
		}
	}
	path, _, err := f.Source("v", "inner", "slot")
	if data, _ := os.ReadFile(path); err != nil || string(data) != "mine" {
		t.Errorf("a link inside the volume: %q, %v", data, err)
	}
	_, _, err = f.Source("v", "made/here", "slot")
	must(t, err)

	ctx, stop := context.WithCancel(t.Context())
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for ctx.Err() == nil {
			_ = unix.Renameat2(unix.AT_FDCWD, dir+"/made", unix.AT_FDCWD, dir+"/relative", unix.RENAME_EXCHANGE)
		}
	})
	for range 100 {
		if path, _, err := f.Source("v", "made", "slot"); err == nil && strings.Contains(listing(t, path), "foreign") {
			t.Error("a link that was swapped in led out")
		}
	}
	stop()
	swapper.Wait()
	if must(t, f.Remove()); listing(t, outside) != "foreign 600 0:0" || !strings.Contains(listing(t, dir), "/here 755") {
		t.Errorf("outside: %s; inside: %s", listing(t, outside), listing(t, dir))
	}
}

func TestNFSArguments(t *testing.T) {
	for want, source := range map[string]corev1.NFSVolumeSource{
		"nas:/a b|/dir|-o|retry=0,vers=4.1":        {Server: "nas", Path: "/a b"},
		"[fd00::1]:/a|/dir|-o|retry=0,vers=4.1,ro": {Server: "fd00::1", Path: "/a", ReadOnly: true},
		"[-f]:/a|/dir|-o|retry=0,vers=4.1":         {Server: "-f", Path: "/a"},
	} {
		if got := strings.Join(nfsArguments("/dir", &source, []string{"vers=4.1"}), "|"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
