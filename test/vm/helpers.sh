# shellcheck shell=bash disable=SC2034
# What the steps share.

machines=(server1 node1 node2)
server=192.168.60.10
packages=.tools/vm-packages # this release in current/, and the same code as a later one in newer/
newer_version=999.0.0
# In seconds. Emulation is slow enough to look like silence.
lost_after=${VM_LOST_AFTER:-20}

on() { vm.sh run "$@" </dev/null; }

# Stock kubectl, from outside the machines, as on the user's laptop.
kubectl() { vm.sh host kubectl --kubeconfig .tools/vms/kubeconfig --cache-dir .tools/vms/cache --request-timeout=2m "$@"; }
fetch() { vm.sh host curl -fsS --noproxy '*' -m 20 "$@"; }

fail() {
  trap - ERR
  echo "FAILED in step ${step:-}: $*" >&2
  local machine
  if vm.sh running server1; then
    kubectl get nodes,pods -o wide --request-timeout=10s || true
    kubectl get events --field-selector type=Warning --request-timeout=10s | tail -n 20 || true
  fi
  for machine in "${machines[@]}"; do
    ! vm.sh running "$machine" || timeout 30 vm.sh run "$machine" "journalctl -q -n 25 -u 'coracle*'" </dev/null || true
  done
  exit 1
} >&2

# expect PATTERN COMMAND... repeats a command until a line of its output matches.
expect() {
  local output deadline=$((SECONDS + 300))
  until output=$("${@:2}" 2>&1 || true) && grep -qE -- "$1" <<<"$output"; do
    ((SECONDS < deadline)) || fail "wanted /$1/ from: ${*:2}"$'\n'"$output"
    sleep 1
  done
}

# same WHAT BEFORE AFTER
same() {
  [[ -n $2 && $2 == "$3" ]] || fail "$1 differ:"$'\n'"$(diff <(echo "$2") <(echo "$3") || true)"
}

# each_machine COMMAND... runs it three times at once, with a machine's name as its last argument.
each_machine() {
  local machine job jobs=()
  for machine in "${machines[@]}"; do
    "$@" "$machine" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
}

run_on() { on "$2" "$1"; }
on_all() { each_machine run_on "$1"; }

await_power_off() { expect '^off$' bash -c "vm.sh running $1 || echo off"; }
node_state() { kubectl get nodes "$@" --no-headers | awk '{ print $2 }' | xargs; }
new_token() { on server1 coracle token create "$@"; }
join_cluster() { on "$1" coracle join $server --token "$(new_token --ttl 10m)"; }

# ready_pods LABEL lists the nodes of the pods that are Ready, and are staying.
ready_pods() {
  kubectl get pods -l "$1" -o wide --no-headers | awk '$2 == "1/1" && $3 == "Running" { print $(NF - 2) }' | sort | xargs
}

# pin NODE NAME IMAGE [ARGS...] starts a bare pod there.
pin() { kubectl run "$2" --image="$3" --overrides="{\"spec\": {\"nodeName\": \"$1\"}}" "${@:4}"; }

# The page of each pod of the StatefulSet says when its volume was made.
pages() { kubectl exec web-1 -c nginx -- curl -fsS -m 20 web-0.nginx web-1.nginx; }

# The examples are all Ready, and answer through every node.
await_examples() {
  local number
  expect '^Ready Ready Ready$' node_state
  expect '^\w+ \w+ \w+$' ready_pods app=frontend
  expect '^\w+ \w+$' ready_pods app=web
  expect '^node1 node2 server1$' ready_pods app=node-exporter
  expect '^web-1, with a volume' pages
  for number in 0 1 2; do
    expect 'Welcome to nginx' fetch "192.168.60.1$number:30080"
    expect '^node_uname_info' fetch "192.168.60.1$number:9100/metrics?collect%5B%5D=uname"
  done
}

# Puts one frontend pod on each node, so that a fault of any node hits one.
spread_frontend() {
  [[ $(ready_pods app=frontend) != 'node1 node2 server1' ]] || return 0
  kubectl scale deployment/frontend --replicas=0
  kubectl wait --for=delete pods -l app=frontend --timeout=5m
  kubectl scale deployment/frontend --replicas=3
  expect '^node1 node2 server1$' ready_pods app=frontend
}

# Each pod's identity, address and containers, and how often they have restarted.
pod_facts() {
  kubectl get pods -o 'jsonpath={range .items[*]}{.metadata.uid} {.status.podIP} {.status.containerStatuses[*].containerID} {.status.containerStatuses[*].restartCount}{"\n"}{end}'
}

# start_traffic ADDRESS calls it, each time on a new connection, until no_request_failed.
start_traffic() {
  touch .tools/vms/calling
  while [[ -e .tools/vms/calling ]]; do
    fetch -o /dev/null -w '%{http_code}\n' "$1" || true
    sleep 0.05
  done &>.tools/vms/calls &
  traffic=$!
  trap 'rm -f .tools/vms/calling' EXIT
  expect '^[1-9][0-9]' grep -c '^200$' .tools/vms/calls
}

no_request_failed() {
  rm .tools/vms/calling
  wait "$traffic"
  ! grep -v '^200$' .tools/vms/calls || fail "requests failed"
  echo "All $(wc -l <.tools/vms/calls) requests were answered."
}
