package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"coracle/internal/must"
)

// tree is a layer's files by absolute path. Folders above them are implied.
type tree map[string]entry

type entry struct {
	kind    byte
	mode    int64
	content []byte
	target  string
}

func text(content string) entry {
	return entry{kind: tar.TypeReg, mode: 0o644, content: []byte(content)}
}
func link(target string) entry { return entry{kind: tar.TypeSymlink, mode: 0o777, target: target} }
func folder(mode int64) entry  { return entry{kind: tar.TypeDir, mode: mode} }
func executable(file string) entry {
	return entry{kind: tar.TypeReg, mode: 0o755, content: must.Get(os.ReadFile(file))}
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// withLibrariesOf adds the shared libraries that the programs load.
func (t tree) withLibrariesOf(programs ...string) tree {
	for _, program := range programs {
		listing, _ := exec.Command("ldd", program).Output() // fails for a static program
		if bytes.Contains(listing, []byte("not found")) {
			must.Do(fmt.Errorf("%s needs a library that is not installed:\n%s", program, listing))
		}
		for _, match := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
			t[match[1]] = executable(match[1])
		}
	}
	return t
}

// layer is the same, byte for byte, whenever the files are.
func (t tree) layer() v1.Layer {
	for _, file := range slices.Collect(maps.Keys(t)) {
		for dir := path.Dir(file); dir != "/" && t[dir].kind == 0; dir = path.Dir(dir) {
			t[dir] = folder(0o755)
		}
	}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range slices.Sorted(maps.Keys(t)) {
		e := t[file]
		must.Do(archive.WriteHeader(&tar.Header{
			Name: strings.TrimPrefix(file, "/"), Typeflag: e.kind, Mode: e.mode, Linkname: e.target, Size: int64(len(e.content)),
		}))
		must.Get(archive.Write(e.content))
	}
	must.Do(archive.Close())
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return must.Get(tarball.LayerFromOpener(open, tarball.WithCompressedCaching))
}
