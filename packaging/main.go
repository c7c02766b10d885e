// Command packaging builds the programs and packs them. It needs only Go, so a
// laptop of any kind can make the package for its VMs. Run it in the repository's root:
//
//	go run ./packaging [-version 1.2.3] [-dist FOLDER] [OS/ARCH...]
package main

import (
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"coracle/internal/version"
)

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

// release is one version for one platform.
type release struct{ version, os, arch string }

var ownRelease = release{strings.TrimPrefix(version.Coracle, "v"), runtime.GOOS, runtime.GOARCH}

func main() {
	log.SetFlags(0)
	stamp := flag.String("version", "", "the version to stamp, if not the source's")
	dist := flag.String("dist", "dist", "the folder for the packages")
	buildOnly := flag.Bool("build-only", false, "only build this machine's programs, in bin/")
	flag.Parse()
	r := ownRelease
	r.version = cmp.Or(strings.TrimPrefix(*stamp, "v"), r.version)
	if !regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`).MatchString(r.version) {
		log.Fatalf("%q is not a version; write it like 1.2.3 or 1.2.3-rc.1", *stamp)
	}
	var err error
	switch {
	case *buildOnly:
		err = r.build("bin")
	case flag.NArg() == 0:
		err = r.packAll(allPlatforms, *dist)
	default:
		err = r.packAll(flag.Args(), *dist)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (r release) packAll(platforms []string, dist string) error {
	if err := os.MkdirAll(dist, 0o755); err != nil {
		return err
	}
	for _, platform := range platforms {
		if !slices.Contains(allPlatforms, platform) {
			return fmt.Errorf("there is no package for %q; choose from %s", platform, strings.Join(allPlatforms, " "))
		}
		r.os, r.arch, _ = strings.Cut(platform, "/")
		programs := filepath.Join(".tools", "build", r.os+"_"+r.arch)
		if r == ownRelease {
			programs = "bin"
		}
		if err := r.build(programs); err != nil {
			return err
		}
		if err := r.pack(os.DirFS("."), os.DirFS(programs), dist); err != nil {
			return fmt.Errorf("pack %s: %w", platform, err)
		}
	}
	return writeChecksums(dist)
}

// writeChecksums covers every package in the folder, in the form that `sha256sum -c` reads.
func writeChecksums(dist string) error {
	names, err := fs.Glob(os.DirFS(dist), "coracle_*")
	if err != nil {
		return err
	}
	var sums []byte
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(dist, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
	}
	return save(filepath.Join(dist, "SHA256SUMS"), sums)
}

// save never leaves half a package under a package's name.
func save(path string, content []byte) error {
	fmt.Println(path)
	return atomicwriter.WriteFile(path, content, 0o644)
}
