package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
)

// file is a member of an archive.
type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// contents gathers files, and keeps the failures for its end.
type contents struct {
	files []file
	err   error
}

// add takes what matches the patterns into the folder dir.
func (c *contents) add(dir string, mode fs.FileMode, from fs.FS, patterns ...string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(from, pattern)
		if len(names) == 0 {
			c.err = errors.Join(c.err, fmt.Errorf("%s is missing; run this in the repository's root", pattern))
		}
		for _, name := range names {
			content, err := fs.ReadFile(from, name)
			c.files, c.err = append(c.files, file{path.Join(dir, path.Base(name)), mode, content}), errors.Join(c.err, err)
		}
	}
}

// addInstalled adds what a Linux machine gets, to the folders that are named for each part.
func (c *contents) addInstalled(source, built fs.FS, programs []string, bin, units, manual string) {
	c.add(bin, 0o755, built, programs...)
	c.add(units, 0o644, source, "packaging/systemd/*.service")
	c.add(manual, 0o644, source, "README.md", "CHANGELOG.md")
	c.add(manual+"/docs", 0o644, source, "docs/*.md")
}

// withUnixLines mends the text of a checkout on Windows, which neither sh nor dpkg would read.
type withUnixLines struct{ fs.FS }

func (f withUnixLines) ReadFile(name string) ([]byte, error) {
	text, err := fs.ReadFile(f.FS, name)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

// pack writes the platform's packages.
func (r release) pack(source, built fs.FS, dist string) error {
	name := strings.Join([]string{"coracle", r.version, r.os, r.arch}, "_")
	source = withUnixLines{source}
	var c contents
	switch r.os {
	case "windows":
		c.add("", 0o755, built, "coracle.exe")
		return c.save(filepath.Join(dist, name+".zip"), zipped)
	case "linux":
		if err := r.packDeb(source, built, dist); err != nil {
			return err
		}
		c.addInstalled(source, built, r.programs(), name+"/bin", name+"/systemd", name)
		c.add(name, 0o755, source, "packaging/install.sh", "packaging/restart.sh")
	default:
		c.add(name, 0o755, built, r.programs()...)
	}
	return c.save(filepath.Join(dist, name+".tar.gz"), tarball)
}

func (c *contents) save(path string, format func([]file) ([]byte, error)) error {
	if c.err != nil {
		return c.err
	}
	archive, err := format(c.files)
	if err != nil {
		return err
	}
	return save(path, archive)
}
