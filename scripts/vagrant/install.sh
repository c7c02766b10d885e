#!/usr/bin/env bash
# Installs or upgrades Coracle on a Vagrant machine: install.sh PACKAGE.deb
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

# The agent runs a containerd of its own. Debian's service would only take memory, so it is masked.
command -v containerd >/dev/null || ln -sf /dev/null /etc/systemd/system/containerd.service

echo "Installing $(basename "$1")"
apt-get update -qq
# crun starts containers sooner than the runc that containerd brings.
apt-get install -y -qq -o DPkg::Lock::Timeout=600 --no-install-recommends --reinstall "$(realpath "$1")" crun nfs-common >/dev/null
