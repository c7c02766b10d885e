package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"testing/fstest"
	"time"
)

// tree gives the files their folders, which dpkg needs listed.
func tree(files []file) fs.FS {
	all, now := fstest.MapFS{}, time.Now().Truncate(time.Second)
	for _, f := range files {
		all[f.name] = &fstest.MapFile{Data: f.content, Mode: f.mode, ModTime: now}
		for dir := path.Dir(f.name); dir != "."; dir = path.Dir(dir) {
			all[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: now}
		}
	}
	return all
}

func tarball(files []file) ([]byte, error) {
	var out bytes.Buffer
	// The default level takes several times as long, and saves little.
	packer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	archive := tar.NewWriter(packer)
	err := errors.Join(archive.AddFS(tree(files)), archive.Close(), packer.Close())
	return out.Bytes(), err
}

func zipped(files []file) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	err := errors.Join(archive.AddFS(tree(files)), archive.Close())
	return out.Bytes(), err
}

// arArchive gives each file a header of name, time, owner, group, mode and size, and pads it to an even length.
func arArchive(files []file) ([]byte, error) {
	out := []byte("!<arch>\n")
	for _, f := range files {
		out = fmt.Appendf(out, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", f.name, time.Now().Unix(), 0, 0, uint32(f.mode), len(f.content))
		if out = append(out, f.content...); len(out)%2 == 1 {
			out = append(out, '\n')
		}
	}
	return out, nil
}
