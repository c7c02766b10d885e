#!/usr/bin/env bash
# The tour that `sudo make demo` gives. It leaves the lab up, and can be run again.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/bin:$PATH

kubectl() { coracle kubectl "$@"; }
say() { if [[ -t 1 ]]; then printf '\n\033[1m%s\033[0m\n' "$*"; else printf '\n%s\n' "$*"; fi; }
show() { echo "\$ $*" && "$@"; }

# await WHAT COMMAND... repeats a command until it succeeds.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "gave up waiting for $1; see \`sudo bin/coracle lab logs\`" >&2
      kubectl get pods -o wide >&2
      exit 1
    fi
    sleep 0.1
  done
}

start_lab() {
  if coracle lab status >/dev/null 2>&1; then
    say "Using the lab that exists"
    show coracle lab start
  else
    say "Starting a cluster of three nodes"
    show coracle lab up
  fi
  # Whichever context is current, the demo touches only the lab.
  config=$(mktemp)
  trap 'rm -f "$config"' EXIT
  coracle lab kubeconfig >"$config"
  export KUBECONFIG=$config
  await "the nodes" kubectl wait --for=condition=Ready nodes --all --timeout=1s
  show kubectl get nodes
}

# Has a node pull for real: this machine may reach a registry that the nodes cannot.
nodes_can_pull() {
  local pod state deadline=$((SECONDS + 120))
  pod=$(kubectl run "pull-check-$$" --image=nginx:1.27 --restart=Never -o name)
  while ((SECONDS < deadline)); do
    state=$(kubectl get "$pod" -o 'jsonpath={.status.phase} {.status.containerStatuses[0].state.waiting.reason}')
    [[ $state != Running* && $state != *Pull* ]] || break
    sleep 0.1
  done
  kubectl delete "$pod" --wait=false >/dev/null
  [[ $state == Running* ]]
}

get_images() {
  say "Pulling nginx"
  nodes_can_pull && return
  echo "No registry answers. Loading stand-ins, built from this machine's packages."
  make -s images
  coracle image import .tools/images.tar >/dev/null
}

deploy() {
  local workload
  say "Applying the examples"
  show kubectl apply -f examples/
  for workload in deployment/frontend statefulset/web daemonset/node-exporter; do
    kubectl rollout status $workload --timeout=10m | tail -n 1
  done
  show kubectl get pods -o wide

  say "Asking for web-0 by name, from inside another pod"
  await web-0.nginx kubectl exec web-1 -c nginx -- curl -fsS -m 2 web-0.nginx
  show kubectl exec web-1 -c nginx -- curl -fsS web-0.nginx
}

roll() {
  say "Rolling nginx from 1.27 to 1.28"
  show kubectl set image deployment/frontend nginx=nginx:1.28
  show kubectl rollout status deployment/frontend --timeout=10m
  show curl -fsSI --noproxy '*' -m 5 "$(frontend_address)" | grep -E '^\$|^HTTP|^Server'
}

frontend_address() { kubectl get service frontend -o 'jsonpath=http://{.spec.clusterIP}'; }

# The node of each frontend pod that is Ready and is staying.
serving_nodes() {
  kubectl get pods -l app=frontend -o wide --no-headers | grep ' 1/1 *Running ' | grep -o 'node[0-9]\+'
}

whole_without() { (($(serving_nodes | grep -cvx "$1") == 3)); }

kill_and_heal() {
  local victim began tenths
  victim=$(serving_nodes | sort | tail -n 1)
  say "Cutting the power of $victim, which runs a frontend pod"
  show coracle lab kill "$victim"
  began=${EPOCHREALTIME//[^0-9]/}
  await "the Deployment to heal" whole_without "$victim"
  tenths=$(((${EPOCHREALTIME//[^0-9]/} - began) / 100000))
  echo "The Deployment is whole again, $((tenths / 10)).$((tenths % 10)) s later."
  show kubectl get nodes
  show kubectl get deployment frontend
  show kubectl get pods -l app=frontend -o wide

  say "Powering $victim on again"
  show coracle lab start "$victim"
  show kubectl wait --for=condition=Ready "node/$victim" --timeout=2m
  await "its pods" kubectl wait --for=condition=Ready pods -l 'app in (web, node-exporter)' --timeout=1s
  show kubectl get pods -o wide
}

start_lab
get_images
deploy
roll
kill_and_heal
say "The lab is still up, and kubectl has a context for it. Try:"
cat <<END
  curl $(frontend_address)
  bin/coracle kubectl scale deployment/frontend --replicas=20
  bin/coracle kubectl rollout undo deployment/frontend
  sudo bin/coracle lab kill node1
  sudo bin/coracle lab down          # removes it all
END
