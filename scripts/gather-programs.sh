#!/usr/bin/env bash
# Gathers the programs of the test images in a folder. Those that this machine
# lacks are unpacked, not installed: that would start nginx and node-exporter here.
set -euo pipefail
folder=${1:?usage: gather-programs.sh FOLDER}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -m 777 "$work/downloads" # apt downloads as its own user
mkdir "$work/programs"

download() { (cd "$work/downloads" && apt-get download -qq "$@"); }

# gather PROGRAM PACKAGE...
gather() {
  local program=$1 package found
  shift
  found=$(dpkg-query --listfiles "$@" 2>/dev/null | grep "bin/$program\$" || true)
  if [[ -z $found ]]; then
    download "$@" 2>/dev/null || { apt-get update -qq && download "$@"; }
    for package; do
      dpkg-deb --extract "$work/downloads/$package"_*.deb "$work/$program"
    done
    found=$(find "$work/$program" -type f -path "*bin/$program")
  fi
  cp "$found" "$work/programs/"
}

gather busybox busybox-static
gather prometheus-node-exporter prometheus-node-exporter
gather nginx nginx nginx-light # which of the two has the program depends on the release
mkdir -p "$(dirname "$folder")"
mv -T "$work/programs" "$folder"
