#!/usr/bin/env bash
# On a fresh Debian or Ubuntu machine, packages the source in the current folder: build.sh PLATFORM...
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

apt-get update -qq
apt-get install -y -qq -o DPkg::Lock::Timeout=600 --no-install-recommends golang-go ca-certificates >/dev/null

# The distribution's Go is too old to build Coracle, but it can fetch a newer one, and checks its sum.
version=$(awk '$1 == "go" || $1 == "toolchain" { gsub(/^go|\r/, "", $2); version = $2 } END { print version }' go.mod)
toolchain=golang.org/toolchain@v0.0.1-go$version.linux-$(dpkg --print-architecture)
echo "Fetching Go $version"
folder=$(cd / && go mod download "$toolchain" && go env GOMODCACHE)/$toolchain
chmod -R +x "$folder/bin" "$folder/pkg/tool"

echo "Building for $*"
PATH=$folder/bin:$PATH go run ./packaging "$@"
