package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/must"
)

// Both systems' nodes are told that this registry speaks plain HTTP.
const registryAddress = "10.77.0.1:5000"

// largeImage is nginx with 200 MiB more, which no other image shares.
func largeImage() v1.Image {
	image := must.Get(tarball.ImageFromPath(".tools/images.tar", new(must.Get(name.NewTag("nginx:1.27")))))
	for range 4 {
		image = must.Get(mutate.AppendLayers(image, must.Get(random.Layer(50<<20, types.DockerLayer))))
	}
	return image
}

func (c *cluster) timeImage(app, image string, prepare func()) float64 {
	spec := template(app).Spec
	spec.Containers[0].Image = image
	defer c.remove(c.CoreV1().Pods(namespace), app)
	return seconds(func() {
		prepare()
		must.Get(c.CoreV1().Pods(namespace).Create(background, &corev1.Pod{ObjectMeta: named(app), Spec: spec}, metav1.CreateOptions{}))
		c.untilServing(app, 1)
	})
}

func images(c *cluster) []figure {
	const pulled, imported = registryAddress + "/large:1", "large:2"
	listener := must.Get(net.Listen("tcp", registryAddress))
	defer listener.Close()
	go func() { _ = http.Serve(listener, registry.New(registry.Logger(log.New(io.Discard, "", 0)))) }()
	must.Do(remote.Write(must.Get(name.ParseReference(pulled, name.Insecure)), largeImage()))
	archive := filepath.Join(c.scratch, "large.tar")
	must.Do(tarball.WriteToFile(archive, must.Get(name.NewTag(imported)), largeImage()))
	return []figure{
		{"200 MiB image pulled and running, s", c.timeImage("pulled", pulled, func() {})},
		{"the same, imported to 3 nodes, s", c.timeImage("imported", imported, func() { command(*driver, "import", archive) })},
	}
}
