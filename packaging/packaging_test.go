package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// windowsCheckout is the repository with CRLF.
func windowsCheckout(t *testing.T) fs.FS {
	t.Helper()
	var c contents
	checkout := fstest.MapFS{}
	for _, pattern := range []string{"*.md", "docs/*.md", "packaging/*.sh", "packaging/debian/*", "packaging/systemd/*"} {
		c.add(path.Dir(pattern), 0o644, withUnixLines{os.DirFS("..")}, pattern)
	}
	for _, f := range c.files {
		checkout[f.name] = &fstest.MapFile{Data: bytes.ReplaceAll(f.content, []byte("\n"), []byte("\r\n"))}
	}
	return checkout
}

// packed packs small stand-ins for the programs, and returns the folder with the packages.
func packed(t *testing.T, r release) string {
	t.Helper()
	built, dist := fstest.MapFS{}, t.TempDir()
	for _, name := range []string{"coracle", "coracle.exe", "coracle-server", "coracle-agent"} {
		built[name] = &fstest.MapFile{Data: []byte("#!/bin/sh\necho " + name + "\n")}
	}
	if err := r.pack(windowsCheckout(t), built, dist); err != nil {
		t.Fatal(err)
	}
	if err := writeChecksums(dist); err != nil {
		t.Fatal(err)
	}
	shell(t, dist, "sha256sum --strict -c SHA256SUMS")
	return dist
}

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

const installed = "coracle coracle-agent coracle-server coracle-agent.service coracle-containers.service coracle-drain.service coracle-server.service"

func TestDpkgReadsThePackage(t *testing.T) {
	dist := packed(t, release{"1.2.3-rc.1", "linux", "arm64"})
	for _, step := range [][2]string{
		{"dpkg-deb -f coracle_1.2.3-rc.1_arm64.deb Version Architecture", "Version: 1.2.3~rc.1 Architecture: arm64"},
		{"dpkg-deb -R *.deb root; cd root; md5sum --quiet -c DEBIAN/md5sums; ls usr/bin; ls usr/lib/systemd/system", installed},
		{`grep -rl "$(printf '\r')" root || echo none`, "none"},
		{"root/usr/bin/coracle-agent", "coracle-agent"},
		{"cd root/DEBIAN; stat -c %a . postinst prerm postrm ../usr/bin ../usr/lib/systemd/system/coracle-agent.service", "755 755 755 755 755 644"},
	} {
		if got := shell(t, dist, step[0]); got != step[1] {
			t.Errorf("%s: got %q", step[0], got)
		}
	}
}

func TestAPurgeDeletesOnlyWhatIsThePackages(t *testing.T) {
	script, err := os.ReadFile("debian/postrm")
	if err != nil {
		t.Fatal(err)
	}
	const (
		theirs = "etc/coracle/ca.pem var/lib/coracle/agent/volumes/data"
		ours   = "etc/coracle/coracle.yaml etc/coracle/server-token var/lib/coracle/agent/identity.pem var/lib/coracle/server/etcd/db"
		shared = "etc/coracle/coracle.yaml usr/local/bin/coracle-agent var/lib/coracle/server/etcd/db"
	)
	for _, c := range []struct{ before, after string }{{theirs + " " + ours, theirs}, {shared, shared}} {
		dir := t.TempDir()
		var moves []string
		for _, top := range []string{"/etc/", "/var/", "/usr/local/", "/run/"} {
			moves = append(moves, top, dir+"/root"+top)
		}
		if err := os.WriteFile(dir+"/postrm", []byte(strings.NewReplacer(moves...).Replace(string(script))), 0o600); err != nil {
			t.Fatal(err)
		}
		steps := "for f in " + c.before + "; do install -D /dev/null root/$f; done; sh postrm purge >/dev/null; cd root; find * -type f | LC_ALL=C sort"
		if got := shell(t, dir, steps); got != c.after {
			t.Errorf("of %s, a purge left %s", c.before, got)
		}
	}
}

func TestTheTarballInstallsItself(t *testing.T) {
	dist := packed(t, release{"1.2.3", "linux", "amd64"})
	const script = `tar xf coracle_1.2.3_linux_amd64.tar.gz
		for time in first again; do DESTDIR=$PWD/root PREFIX= coracle_1.2.3_linux_amd64/install.sh >/dev/null; done
		ls root/usr/local/bin; ls root/usr/local/lib/systemd/system`
	if got := shell(t, dist, script); got != installed {
		t.Errorf("got %q", got)
	}
}

func TestALaptopGetsOnlyTheCommand(t *testing.T) {
	if got := shell(t, packed(t, release{"1.2.3", "darwin", "arm64"}), "tar xf *.tar.gz; ls */; */coracle"); got != "coracle coracle" {
		t.Errorf("macOS: got %q", got)
	}
	archive, err := zip.OpenReader(filepath.Join(packed(t, release{"1.2.3", "windows", "amd64"}), "coracle_1.2.3_windows_amd64.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	if names, _ := fs.Glob(archive, "*"); len(names) != 1 || names[0] != "coracle.exe" {
		t.Errorf("Windows: got %q", names)
	}
}

// Loading the packages takes a second, where compiling them for another system takes minutes.
func TestTheCommandHasNoLinuxPartsOnLaptops(t *testing.T) {
	for _, system := range []string{"darwin", "windows"} {
		imports := shell(t, "..", "GOOS="+system+" go list -deps ./cmd/coracle") + " "
		for _, linux := range []string{"coracle/lab ", "coracle/lab/kubeconfig ", "coracle/cli/machine ", "coracle/agent", "/netlink ", "/nftables "} {
			if strings.Contains(imports, linux) {
				t.Errorf("on %s the command imports %s", system, linux)
			}
		}
	}
}
