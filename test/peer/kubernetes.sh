#!/usr/bin/env bash
# Real Kubernetes on one machine: the peer for benchmarks and the oracle for behaviour.
# Everything runs in network namespaces with no route out; each node is its own
# PID, mount, UTS and cgroup namespace with containerd, kubelet and kube-proxy.
#
#   kubernetes.sh up [NODES]               start (3 nodes, named node1...)
#   kubernetes.sh run CMD...               run CMD beside the API server, KUBECONFIG and PATH set
#   kubernetes.sh kill N                   cut a node's power
#   kubernetes.sh import FILE              load an image archive on every node
#   kubernetes.sh stop-server|start-server kill etcd and the API server; start them again
#   kubernetes.sh down
#
# It is tuned: crun, no client rate limits, and node failure timers as short as guides advise.
# It needs `scripts/install.sh peer`, `make images`, and a machine with cgroup v1.
set -euo pipefail
self=$(realpath "$0")
tools=$(realpath "$(dirname "$self")/../../.tools")
hub=bench-k8s api=10.77.0.1
state=/var/tmp/$hub
export PATH=$tools/bin:$tools/kubernetes/bin:$PATH KUBECONFIG=$state/kubeconfig

daemon() {
  local name=$1; shift
  setsid ip netns exec $hub "$@" </dev/null >"$state/$name.log" 2>&1 &
  echo $! >"$state/$name.pid"
}

start_server() {
  local toleration=${PEER_TOLERATION:-10}
  cd "$state"
  daemon etcd etcd --data-dir etcd
  daemon apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --advertise-address=$api \
    --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged --service-cluster-ip-range=10.96.0.0/16 \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --service-account-issuer=https://kubernetes.default.svc --kubelet-preferred-address-types=InternalIP \
    --default-not-ready-toleration-seconds="$toleration" --default-unreachable-toleration-seconds="$toleration"
}

up() {
  local nodes=${1:-3} limits=(--kube-api-qps=5000 --kube-api-burst=5000) n m
  if [[ ! -d /sys/fs/cgroup/memory ]]; then
    echo "the Kubernetes peer needs cgroup v1; boot with systemd.unified_cgroup_hierarchy=0" >&2
    exit 1
  fi
  mkdir -m 700 "$state"
  cd "$state"
  ip netns add $hub
  ip -n $hub link set lo up
  ip -n $hub link add br0 type bridge
  ip -n $hub addr add $api/24 dev br0
  ip -n $hub link set br0 up

  openssl ecparam -genkey -name prime256v1 -noout -out accounts.key
  local token; token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<END
{"apiVersion":"v1","kind":"Config","current-context":"peer",
 "clusters":[{"name":"peer","cluster":{"server":"https://$api:6443","insecure-skip-tls-verify":true}}],
 "users":[{"name":"admin","user":{"token":"$token"}}],
 "contexts":[{"name":"peer","context":{"cluster":"peer","user":"admin"}}]}
END
  start_server
  for ((n = 1; n <= nodes; n++)); do
    ip netns add $hub-$n
    ip -n $hub link add node$n type veth peer name eth0 netns $hub-$n
    ip -n $hub link set node$n master br0 up
    ip -n $hub-$n addr add 10.77.0.$((10 + n))/24 dev eth0
    ip -n $hub-$n link set eth0 up
    ip -n $hub-$n link set lo up
    ip -n $hub-$n route add default via $api
    ip -n $hub route add 10.244.$n.0/24 via 10.77.0.$((10 + n))
    for ((m = 1; m <= nodes; m++)); do
      ((m == n)) || ip -n $hub-$n route add 10.244.$m.0/24 via 10.77.0.$((10 + m))
    done
  done
  await run kubectl get --raw /readyz
  daemon controllers kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false \
    --service-account-private-key-file=accounts.key --root-ca-file=certs/apiserver.crt "${limits[@]}" \
    --node-monitor-period=2s --node-monitor-grace-period=16s
  printf '.:53 {\n kubernetes cluster.local in-addr.arpa {\n kubeconfig kubeconfig peer\n pods insecure\n }\n}\n' >Corefile
  daemon coredns coredns -conf Corefile
  daemon scheduler kube-scheduler --kubeconfig=kubeconfig --leader-elect=false "${limits[@]}"
  for ((n = 1; n <= nodes; n++)); do start "$n"; done
  for ((n = 1; n <= nodes; n++)); do await run kubectl wait --for=condition=Ready node/node$n; done
  await run kubectl get serviceaccount default
  volumes | run kubectl create -f - >/dev/null
}

# Stands in for a provisioner: ten host folders in the class "standard".
volumes() {
  local n
  for n in {1..10}; do
    echo '{"apiVersion":"v1","kind":"PersistentVolume","metadata":{"name":"volume'"$n"'"},"spec":{"capacity":{"storage":"10Gi"},
      "storageClassName":"standard","accessModes":["ReadWriteOnce"],"hostPath":{"path":"'"$state/volume$n"'"}}}'
  done
}

await() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { tail -n 3 "$state"/node*.log >&2; echo "timed out: $*; logs are in $state" >&2; exit 1; }
    sleep 0.1
  done
}

run() { nsenter --net=/run/netns/$hub "$@"; }

# The caller's own cgroup directories, one per mounted hierarchy.
own_cgroups() {
  local controllers path
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    [[ -n $controllers || -e /sys/fs/cgroup/cgroup.controllers ]] || controllers=unified
    echo "/sys/fs/cgroup/$controllers$path"
  done </proc/self/cgroup
}

start() {
  local n=$1 parent
  mkdir -p "$state/node$n"
  (
    for parent in $(own_cgroups); do
      mkdir -p "$parent/$hub-$n"
      echo "$parent/$hub-$n" >>"$state/cgroups"
      for file in cpuset.cpus cpuset.mems; do
        [[ ! -e $parent/$file ]] || cat "$parent/$file" >"$parent/$hub-$n/$file"
      done
      echo $BASHPID >"$parent/$hub-$n/cgroup.procs"
    done
    echo $BASHPID >"$state/node$n.pid"
    exec setsid nsenter --net="/run/netns/$hub-$n" unshare --pid --mount --uts --cgroup --fork --kill-child --mount-proc \
      "$self" boot "$n"
  ) </dev/null >"$state/node$n.log" 2>&1 &
}

# PID 1 of a node. Written for a cgroup v1 or hybrid host.
boot() {
  local n=$1 home=$state/node$1 path controller setting qps=5000 lease=16
  hostname "node$n"
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in cpu cpuacct cpuset memory devices freezer blkio pids none,name=systemd; do
    mkdir "/sys/fs/cgroup/${controller#*=}"
    mount -t cgroup -o $controller cgroup "/sys/fs/cgroup/${controller#*=}"
  done
  mount -t tmpfs tmpfs /run
  for path in /var/log /var/lib/cni; do
    mkdir -p "$home$path" $path
    mount --bind "$home$path" $path
  done
  # The kubelet writes these machine-wide settings; give it private copies.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    path=/run/$(basename "${setting%=*}")
    echo "${setting#*=}" >"$path"
    [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "$path" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
  sysctl -qw net.ipv4.ip_forward=1

  cd "$home" && mkdir -p cni
  cat >cni/pods.conflist <<END
{"cniVersion":"1.0.0","name":"pods","plugins":[{"type":"bridge","bridge":"cni0","isDefaultGateway":true,
 "hairpinMode":true,"ipam":{"type":"host-local","subnet":"10.244.$n.0/24","dataDir":"/run/cni-ipam"}}]}
END
  cat >containerd.toml <<END
version = 2
root = "$home/containerd"
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
disable_hugetlb_controller = true
sandbox_image = "docker.io/library/sandbox:1"
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$home/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "$(command -v crun)" }
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."$api:5000"]
endpoint = ["http://$api:5000"]
END
  cat >kubelet.json <<END
{"apiVersion":"kubelet.config.k8s.io/v1beta1","kind":"KubeletConfiguration","maxPods":250,"oomScoreAdj":0,
 "kubeAPIQPS":$qps,"kubeAPIBurst":$((2 * qps)),"failSwapOn":false,"cgroupDriver":"cgroupfs","resolvConf":"",
 "clusterDNS":["$api"],"clusterDomain":"cluster.local","nodeLeaseDurationSeconds":$lease,
 "imageGCHighThresholdPercent":100,"evictionHard":{"memory.available":"100Mi"},
 "authentication":{"anonymous":{"enabled":true},"webhook":{"enabled":false}},"authorization":{"mode":"AlwaysAllow"}}
END
  containerd --config containerd.toml >containerd.log 2>&1 &
  await ctr version
  [[ -e imported ]] || { ctr -n k8s.io images import "$tools/images.tar" && touch imported; }
  kubelet --config kubelet.json --kubeconfig "$KUBECONFIG" --root-dir "$home/kubelet" --cert-dir "$home/pki" \
    --node-ip 10.77.0.$((10 + n)) >kubelet.log 2>&1 &
  kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.244.0.0/16 --oom-score-adj 0 --conntrack-max-per-core 0 \
    >proxy.log 2>&1 &
  wait
}

stop() {
  local pid; pid=$(<"$state/$1.pid")
  kill -KILL "$pid" 2>/dev/null || true
  rm "$state/$1.pid"
}

# The link goes down first, so that the other hosts see silence and not a reset.
power_off() {
  ip -n $hub link set "node$1" down
  stop "node$1"
}

import() {
  local file
  for file in "$state"/node*.pid; do nsenter -t "$(<"$file")" --mount ctr -n k8s.io images import "$1" & done
  wait
}

down() {
  local file ns cgroup
  for file in "$state"/*.pid; do [[ ! -e $file ]] || stop "$(basename "$file" .pid)"; done
  for ns in $(ip netns list | awk -v hub=$hub '$1 ~ "^" hub { print $1 }'); do
    await test_empty "$ns"
    ip netns del "$ns"
  done
  sort -u "$state/cgroups" 2>/dev/null | while read -r cgroup; do
    [[ ! -d $cgroup ]] || await find "$cgroup" -depth -type d -delete
  done || true
  rm -rf --one-file-system "$state"
}

ports_free() { [[ -z $(run ss -Htln '( sport = :2379 or sport = :2380 or sport = :6443 )') ]]; }

test_empty() { [[ -z $(ip netns pids "$1") ]]; }

case ${1:-} in
  up | run | down | boot | import) "$@" ;;
  stop-server) stop etcd && stop apiserver && await ports_free ;;
  start-server) start_server ;;
  kill) power_off "$2" ;;
  *) sed -n '2,14s/^# \?//p' "$self" >&2; exit 2 ;;
esac
