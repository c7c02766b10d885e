// Command images builds the test images, which are also the demo's stand-ins,
// from Debian's programs. It needs no registry.
//
//	images PROGRAMS APP ARCHIVE
//	images prometheus PROGRAMS PROMETHEUS ARCHIVE
//
// PROGRAMS is a folder with a static busybox, nginx and prometheus-node-exporter,
// APP is test/app built, and ARCHIVE is written as by `docker save`. Prometheus is
// larger than all the rest, so it has an archive of its own.
package main

import (
	"log"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"coracle/internal/must"
)

func main() {
	log.SetFlags(0)
	args, choose := os.Args[1:], recipes
	if len(args) == 4 && args[0] == "prometheus" {
		args, choose = args[1:], prometheusRecipes
	}
	if len(args) != 3 {
		log.Fatal("usage: images PROGRAMS APP ARCHIVE, or images prometheus PROGRAMS PROMETHEUS ARCHIVE")
	}
	tagged := map[name.Reference]v1.Image{}
	for _, recipe := range choose(args[0], args[1]) {
		image := recipe.build()
		for _, tag := range recipe.tags {
			tagged[must.Get(name.NewTag(tag))] = image
		}
	}
	archive := args[2]
	must.Do(tarball.MultiRefWriteToFile(archive+".new", tagged))
	must.Do(os.Rename(archive+".new", archive))
}

type recipe struct {
	tags   []string
	layers []v1.Layer
	config v1.Config
}

func (r recipe) build() v1.Image {
	r.config.Env = append([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, r.config.Env...)
	base := must.Get(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: r.config, RootFS: v1.RootFS{Type: "layers"},
	}))
	return must.Get(mutate.AppendLayers(base, r.layers...))
}
