# shellcheck shell=bash disable=SC2154
# What a cluster is for, and what it costs.

# memory MACHINE prints the proportional set size of each of Coracle's processes in MiB, then their total.
memory() {
  # shellcheck disable=SC2016
  on "$1" 'for pid in $(ps -eo pid,args | awk "\$2 ~ /coracle|containerd/ { print \$1 }"); do
    echo "$(cut -d "" -f1 /proc/$pid/cmdline | xargs basename) $(awk "/^Pss:/ { print \$2 }" /proc/$pid/smaps_rollup)"; done' |
    awk '{ printf "%s %.1f, ", $1, $2 / 1024; total += $2 / 1024 } END { printf "total %d\n", total + 0.5 }'
}

step_idle_memory() {
  on node1 swapoff -a
  # The shim and the log keeper start with the first pod, and count too.
  pin node1 first nginx:1.27
  expect '^node1$' ready_pods run=first
  kubectl delete pod first
  local figures
  figures=$(memory node1)
  echo "An idle worker, in MiB: $figures"
  [[ $figures == *coracle-agent*containerd* ]]
  ((${figures##* } < 90)) || fail "that is not under 90 MiB"
  on node1 swapon -a
}

step_twenty_pods() {
  on server1 swapoff -a
  kubectl create deployment twenty --image=nginx:1.27 --port=80 --replicas=0
  kubectl patch deployment twenty -p '{"spec": {"replicas": 20, "template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "server1"}}}}}'
  expect '^(server1 ?){20}$' ready_pods app=twenty
  local addresses
  addresses=$(kubectl get pods -l app=twenty -o 'jsonpath={.items[*].status.podIP}')
  expect '^20$' on node1 "curl -sS -m 20 $addresses | grep -c '<title>Welcome'"
  echo "The server with 20 pods, in MiB: $(memory server1); available $(on server1 free -m | awk '/^Mem/ { print $7 " of " $2 }')"
  on server1 "grep -x 'oom_kill 0' /proc/vmstat"
  same "the restart counts" 0 "$(kubectl get pods -l app=twenty --no-headers | awk '{ print $4 }' | sort -u)"
  kubectl delete deployment twenty --cascade=foreground
  on server1 swapon -a
}

step_main_job() {
  vm.sh put server1 examples scripts/vagrant/examples.sh
  on server1 'cd /var/tmp && bash examples.sh'
  await_examples
  pages | tee .tools/vms/pages
  spread_frontend

  local pod addresses
  addresses=$(kubectl get pods -l app=frontend -o 'jsonpath={.items[*].status.podIP}')
  for pod in $(kubectl get pods -l app=frontend -o name); do
    expect '^4$' kubectl exec "$pod" -- sh -c "curl -sS -m 20 frontend $addresses | grep -c '<title>Welcome'"
    expect 'GET / ' kubectl logs "$pod"
  done

  start_traffic "$server:30080"
  kubectl set image deployment/frontend nginx=nginx:1.28
  kubectl rollout status deployment/frontend --timeout=5m
  no_request_failed
  expect '^Server: nginx/1\.28' fetch -I "$server:30080"

  spread_frontend
  vm.sh off node2
  expect '^(node1 |server1 ){2}(node1|server1)$' ready_pods app=frontend
  same "the states of node2" NotReady "$(node_state node2)"
  vm.sh up node2
  await_examples
}

step_check() {
  on node1 coracle check
  on server1 coracle check
}

step_limits() {
  kubectl apply -f test/vm/manifests/limits.yaml
  expect '^67108864 0 10000 100000$' kubectl exec limited -- sh -c 'cd /sys/fs/cgroup && cat memory.max memory.swap.max cpu.max | xargs'
  expect '^nr_throttled [1-9]' kubectl exec limited -- cat /sys/fs/cgroup/cpu.stat
  # Swap does not save it.
  expect OOMKilled kubectl get pod greedy
  expect '^limited +[0-9]+m +[1-9][0-9]*Mi' kubectl top pod limited
  expect '^container_memory_working_set_bytes\{.*pod="limited".*\} [1-9]' kubectl get --raw /api/v1/nodes/node1/proxy/metrics/cadvisor
  kubectl delete -f test/vm/manifests/limits.yaml
}

# The pods stay, so that the later steps shut down and reset machines that have NFS mounted.
step_nfs() {
  on server1 "set -e; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends nfs-kernel-server >/dev/null
    mkdir -p /srv/share; echo '/srv/share 192.168.60.0/24(rw,no_root_squash,no_subtree_check)' >/etc/exports; exportfs -r"
  kubectl apply -f test/vm/manifests/nfs.yaml
  expect '^node1 node2$' ready_pods app=nfs
  kubectl exec nfs-writer -- sh -c 'echo from node1 >/share/note'
  expect '^from node1$' kubectl exec nfs-reader -- cat /share/note
  expect 'Read-only file system' kubectl exec nfs-reader -- touch /share/other

  kubectl delete pod nfs-writer
  expect '^0$' on node1 'grep -c :/srv/share /proc/mounts'
  same "the notes" 'from node1' "$(on server1 cat /srv/share/note)"
  kubectl apply -f test/vm/manifests/nfs.yaml
  expect '^node1 node2$' ready_pods app=nfs
}
