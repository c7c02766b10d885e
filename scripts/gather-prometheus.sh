#!/usr/bin/env bash
# Unpacks Debian 13's Prometheus to a file, and leaves this machine's apt as it is.
# Debian 12's is built without Kubernetes discovery.
set -euo pipefail
program=${1:?usage: gather-prometheus.sh FILE}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 777 "$work" # apt downloads as its own user
mkdir -p "$work/lists/partial" "$work/none" "$(dirname "$program")"
mirror() { apt-get indextargets --format "\$(REPO_URI)" 'Label: Debian' | sed -n 1p; }
[[ -n $(mirror) ]] || apt-get update -qq
[[ -n $(mirror) ]] || { echo "Prometheus comes from a Debian mirror, and this machine's apt has none" >&2 && exit 1; }
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(mirror) trixie main" >"$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/none"
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Acquire::Languages=none)
(cd "$work" && "${apt[@]}" update && "${apt[@]}" download prometheus)
dpkg-deb --extract "$work"/prometheus_*.deb "$work/root"
install "$work/root/usr/bin/prometheus" "$program"
