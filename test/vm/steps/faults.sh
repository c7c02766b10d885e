# shellcheck shell=bash disable=SC2154
# What happens to machines. Each step starts and ends with the examples running.

examples_survived() {
  await_examples
  same "the volumes' pages" "$(<.tools/vms/pages)" "$(pages)"
}

# Every machine loses power while the API and a pod are writing. They return with the server last.
step_power_off() {
  local stored=.tools/vms/stored synced=.tools/vms/synced writes=0
  kubectl apply -f test/vm/manifests/writer.yaml
  expect '^node1$' ready_pods app=writer
  kubectl logs -f --request-timeout=0 deployment/writer >$synced 2>/dev/null &
  while kubectl create configmap "write-$((++writes))" --from-literal="n=$writes" -o name --request-timeout=20s; do :; done >$stored 2>/dev/null &
  expect write-10 cat $stored
  expect '^30$' cat $synced
  vm.sh off "${machines[@]}"

  vm.sh up node2 node1
  vm.sh up server1
  examples_survived
  wait
  same "the acknowledged ConfigMaps" "$(sort $stored)" "$(kubectl get configmaps -o name | grep -xFf $stored | sort)"
  expect '^node1$' ready_pods app=writer
  same "the synced records" "$(sort $synced)" "$(kubectl exec deployment/writer -- cat /data/records | grep -axFf $synced | sort -u)"
  echo "All $(wc -l <$stored) acknowledged objects and $(wc -l <$synced) synced records are there."
  kubectl delete -f test/vm/manifests/writer.yaml
  xargs <$stored | { read -ra names && kubectl delete "${names[@]}" >/dev/null; }
}

step_suspend() {
  spread_frontend
  local before
  before=$(containers node2 node_exporter)
  vm.sh pause node2
  expect '^(node1 |server1 ){2}(node1|server1)$' ready_pods app=frontend
  vm.sh resume node2
  examples_survived
  same "node2's containers" "$before" "$(containers node2 node_exporter)"

  # A laptop's sleep: the time that passes is the fault.
  expect '^3$' count_pods app=frontend
  before=$(pod_facts)
  vm.sh pause "${machines[@]}"
  sleep $((2 * lost_after))
  vm.sh resume "${machines[@]}"
  examples_survived
  same "the pods after a sleep" "$before" "$(pod_facts)"
}

count_pods() { kubectl get pods -l "$1" -o name | wc -l; }

# containers MACHINE PATTERN lists processes, each with the time at which it started.
containers() { on "$1" "pgrep -f '^[^ ]*($2)' | xargs -I{} cut -d' ' -f1,2,22 /proc/{}/stat"; }

step_shutdown() {
  spread_frontend
  kubectl cordon node1 server1
  kubectl apply -f test/vm/manifests/movable.yaml
  expect '^node2$' ready_pods app=movable
  kubectl uncordon node1 server1

  start_traffic 192.168.60.11:30080
  local began=$SECONDS
  on node2 systemctl poweroff || true
  await_power_off node2
  echo "node2 was off after $((SECONDS - began)) s."
  expect '^(node1 |server1 ){2}(node1|server1)$' ready_pods app=frontend
  expect '^(node1|server1)$' ready_pods app=movable
  no_request_failed
  kubectl delete -f test/vm/manifests/movable.yaml
  vm.sh off node2
  vm.sh up node2
  stopped_in_time node2
  examples_survived
}

# In the machine's last shutdown, systemd did not have to wait for or kill anything.
stopped_in_time() {
  on "$1" 'journalctl -q -b -1 -n 400' >.tools/vms/journal
  grep -q 'Stopped coracle-agent' .tools/vms/journal
  ! grep -E 'systemd.*(timed out|Failed unmounting|coracle.*Failed)' .tools/vms/journal || fail "$1 did not shut down cleanly"
}

# reboot MACHINE
reboot() {
  local boot
  boot=$(on "$1" cat /proc/sys/kernel/random/boot_id)
  on "$1" systemctl reboot || true
  expect '^rebooted$' on "$1" "grep -q $boot /proc/sys/kernel/random/boot_id || echo rebooted"
  stopped_in_time "$1"
}

step_reboot() {
  reboot node1
  examples_survived
  reboot server1
  examples_survived
}

step_upgrade() {
  local machine pods processes
  spread_frontend
  expect '^3$' count_pods app=frontend
  pods=$(pod_facts)
  start_traffic 192.168.60.11:30080
  for machine in "${machines[@]}"; do
    processes=$(containers "$machine" 'nginx|node_exporter')
    install_package "$packages/newer" "$machine"
    # shellcheck disable=SC2016
    on "$machine" 'for unit in coracle-server coracle-agent; do
      pid=$(systemctl show -P MainPID $unit); [ $pid = 0 ] || cmp /proc/$pid/exe /usr/bin/$unit || exit; done'
    expect "$newer_version" on "$machine" coracle version
    same "$machine's containers" "$processes" "$(containers "$machine" 'nginx|node_exporter')"
  done
  examples_survived
  no_request_failed
  same "the pods after an upgrade" "$pods" "$(pod_facts)"
}

# A new pod starts on each node, and its log can be read.
new_pods_run() {
  local machine
  for machine; do pin "$machine" "new-$machine" busybox:1.36 --restart=Never -- echo hello; done
  for machine; do
    expect '^hello$' kubectl logs "new-$machine"
    kubectl delete pod "new-$machine"
  done
}

# A pod's token is good at the time that the server now has.
pod_is_known() {
  # shellcheck disable=SC2016
  expect APIVersions kubectl exec web-0 -c nginx -- sh -c 'cd /var/run/secrets/kubernetes.io/serviceaccount &&
    curl -sS -m 20 --cacert ca.crt -H "Authorization: Bearer $(cat token)" https://kubernetes.default/api'
}

# set_clock WHEN MACHINE
set_clock() { on "$2" date -u -s "@$(date -d "$1" +%s)"; }

works_at_this_time() {
  examples_survived
  new_pods_run "${machines[@]}"
  pod_is_known
}

# Programs are restarted, because only a new connection checks a certificate's dates.
step_clock() {
  set_clock '1 day ago' node1
  on node1 systemctl restart coracle-agent
  new_pods_run node1

  local when
  for when in '1 day ago' '400 days' now; do
    each_machine set_clock "$when"
    pod_is_known
    on server1 systemctl restart coracle-server
    on node1 systemctl restart coracle-agent
    works_at_this_time
  done
}
