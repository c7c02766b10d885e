package main

import (
	"crypto/md5"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
)

// packDeb writes the three members that deb(5) asks for.
func (r release) packDeb(source, built fs.FS, dist string) error {
	var data contents
	data.addInstalled(source, built, r.programs(), "usr/bin", "usr/lib/systemd/system", "usr/share/doc/coracle")
	control := r.control(source, data.files)
	controlArchive, controlErr := tarball(control.files)
	dataArchive, dataErr := tarball(data.files)
	deb := contents{
		files: []file{{"debian-binary", 0o644, []byte("2.0\n")}, {"control.tar.gz", 0o644, controlArchive}, {"data.tar.gz", 0o644, dataArchive}},
		err:   errors.Join(data.err, control.err, controlErr, dataErr),
	}
	return deb.save(filepath.Join(dist, "coracle_"+r.version+"_"+r.arch+".deb"), arArchive)
}

func (r release) control(source fs.FS, installed []file) (c contents) {
	var sums []byte
	var size int
	for _, f := range installed {
		sums, size = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.content), f.name), size+len(f.content)
	}
	template, templateErr := fs.ReadFile(source, "packaging/debian/control")
	restart, restartErr := fs.ReadFile(source, "packaging/restart.sh")
	// To dpkg, 1.0.0~rc.1 comes before 1.0.0, and 1.0.0-rc.1 after it.
	fields := strings.NewReplacer("@VERSION@", strings.ReplaceAll(r.version, "-", "~"), "@ARCH@", r.arch, "@SIZE@", strconv.Itoa(size>>10))
	c.files = []file{{"control", 0o644, []byte(fields.Replace(string(template)))}, {"md5sums", 0o644, sums}, {"postinst", 0o755, restart}}
	c.err = errors.Join(templateErr, restartErr)
	c.add("", 0o755, source, "packaging/debian/prerm", "packaging/debian/postrm")
	return c
}
