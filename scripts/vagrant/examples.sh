#!/usr/bin/env bash
# On the server, runs the examples that are in the current folder: examples.sh [IMAGE_ARCHIVE]
set -euo pipefail
kubectl() { coracle kubectl "$@"; }

[[ -z ${1:-} ]] || coracle image import "$1"

# Provisioning again must not undo what the user has done to them since.
applied=/var/lib/coracle-vagrant-examples
[[ ! -e $applied ]] || exit 0

kubectl apply -f examples/
# The laptop cannot reach a cluster IP, and neither can `coracle chaos` from there.
kubectl patch service frontend -p '{"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}}'
for workload in deployment/frontend statefulset/web daemonset/node-exporter; do
  if ! kubectl rollout status "$workload" --timeout=10m | tail -n 1; then
    kubectl get events --field-selector type=Warning
    echo "$workload did not start. If no registry can be reached, set CORACLE_IMAGES: see docs/vagrant.md" >&2
    exit 1
  fi
done
kubectl get pods -o wide
touch "$applied"
