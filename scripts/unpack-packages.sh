#!/usr/bin/env bash
# Unpacks the programs of the test images into a folder. They are not installed:
# that would start nginx and node-exporter on this machine.
set -euo pipefail
folder=${1:?usage: unpack-packages.sh FOLDER}
downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT
chmod 777 "$downloads" # apt downloads as its own user

# Which of the two nginx packages holds the program depends on the release.
download() { (cd "$downloads" && apt-get download -qq busybox-static nginx nginx-light prometheus-node-exporter); }
download 2>/dev/null || { apt-get update -qq && download; }
for package in "$downloads"/*.deb; do
  dpkg-deb --extract "$package" "$downloads/unpacked"
done
mkdir -p "$(dirname "$folder")"
mv -T "$downloads/unpacked" "$folder"
touch "$folder"
