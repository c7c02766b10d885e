#!/usr/bin/env bash
# Installs what this machine lacks for a job: Debian packages on the machine,
# other programs in .tools/bin.
#
#   install.sh lab | test | lint | generate | peer | wrk | vm | containerd2 ...
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
PATH=$tools/bin:$PATH:/usr/sbin:/sbin
mkdir -p "$tools/bin"

have() { command -v "$1" >/dev/null; }

# debian PROGRAM[=PACKAGE]...
debian() {
  local wanted missing=()
  for wanted; do
    have "${wanted%=*}" || missing+=("${wanted#*=}")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)) || ! have apt-get; then
    echo "install these first: sudo apt-get install ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# conda PROGRAM PACKAGE fails on a machine without micromamba.
conda() {
  have micromamba || return
  echo "Installing $2"
  micromamba create -y -q --always-copy -p "$tools/conda/$1" -c conda-forge --override-channels "$2" >/dev/null || return
  ln -sf "../conda/$1/bin/$1" "$tools/bin/$1"
}

# pinned PROGRAM CONDA_PACKAGE GO_PACKAGE. Building from source takes minutes, so it comes second.
pinned() {
  [[ -x $tools/bin/$1 ]] || conda "$1" "$2" || {
    echo "Building $3"
    GOBIN=$tools/bin go install "$3"
  }
}

# kubectl's own main package cannot be had by `go install`, but it is one call to its library.
build_kubectl() (
  local version=34.1 stamp=k8s.io/component-base/version
  echo "Building kubectl 1.$version"
  mkdir -p "$tools/kubectl" && cd "$tools/kubectl"
  echo 'module kubectl' >go.mod
  cat >main.go <<'END'
package main

import (
	"k8s.io/component-base/cli"
	"k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"
)

func main() { util.CheckErr(cli.RunNoErrOutput(cmd.NewDefaultKubectlCommand())) }
END
  go get "k8s.io/kubectl@v0.$version"
  go build -mod=mod -o "$tools/bin/kubectl" \
    -ldflags "-X $stamp.gitVersion=v1.$version -X $stamp.gitMajor=1 -X $stamp.gitMinor=${version%.*}"
)

for_lab() {
  debian containerd crun runc curl ip=iproute2 nsenter=util-linux
}

for_test() {
  for_lab
  debian chromium nft=nftables iptables conntrack tmux musl-gcc=musl-tools
  [[ -x $tools/bin/kubectl ]] || conda kubectl kubernetes-client=1.34 || build_kubectl
  pinned helm kubernetes-helm helm.sh/helm/v3/cmd/helm@v3.19.0
  have k9s || conda k9s k9s || echo "k9s is not installed, so its test will be skipped"
  have traefik || conda traefik traefik || echo "Traefik is not installed, so its test will be skipped"
  debian openssl
}

for_lint() {
  debian shellcheck
  pinned golangci-lint golangci-lint=2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
}

for_generate() {
  pinned buf buf github.com/bufbuild/buf/cmd/buf@v1.57.0
}

# Real Kubernetes, for `make bench` and `make compare`.
for_peer() {
  for_test
  debian openssl /usr/lib/cni/bridge=containernetworking-plugins
  [[ ! -x $tools/kubernetes/bin/kubelet ]] || return 0
  if ! have micromamba; then
    echo "Kubernetes' programs come from conda-forge; install micromamba first" >&2
    exit 1
  fi
  micromamba create -y -q --always-copy -p "$tools/kubernetes" -c conda-forge --override-channels \
    kubernetes-server=1.34 kubernetes-node=1.34 etcd coredns >/dev/null
}

for_vm() {
  for_test
  debian qemu-system-x86_64=qemu-system-x86 qemu-img=qemu-utils mmdebstrap mke2fs=e2fsprogs \
    dpkg-scanpackages=dpkg-dev ssh=openssh-client socat pgrep=procps git
}

# The release whose client the agent uses. It is kept out of .tools/bin, where every test would find it.
for_containerd2() {
  local module=github.com/containerd/containerd/v2
  CGO_ENABLED=0 GOBIN=$tools/containerd2 go install "$module"/cmd/containerd{,-shim-runc-v2}@"$(go list -m -f '{{.Version}}' $module)"
}

for job; do
  case $job in
    lab) for_lab ;;
    test) for_test ;;
    lint) for_lint ;;
    generate) for_generate ;;
    peer) for_peer ;;
    wrk) for_test && debian wrk ;;
    vm) for_vm ;;
    containerd2) for_containerd2 ;;
    *) sed -n '2,5s/^# \?//p' "$0" >&2 && exit 2 ;;
  esac
done
