#!/bin/sh
# PID 1 of the machine that boot.sh starts: a lab's short life, in cgroups laid out as by systemd.
set -eu
export PATH=/coracle:/usr/bin:/bin HOME=/root
trap 'poweroff -f' EXIT
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /run
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mount --make-rshared /
ip link set lo up
mkdir -p /sys/fs/cgroup/user.slice/session.scope
echo +cpu +memory +pids | tee /sys/fs/cgroup/cgroup.subtree_control >/sys/fs/cgroup/user.slice/cgroup.subtree_control
echo $$ >/sys/fs/cgroup/user.slice/session.scope/cgroup.procs

kubectl() { coracle kubectl "$@"; }

# expect PATTERN COMMAND... repeats a command until its output matches.
expect() {
  pattern=$1 && shift
  echo "expecting '$pattern' from: $*"
  for _ in $(seq 60); do
    if "$@" 2>&1 | tee /tmp/output | grep -q "$pattern"; then return; fi
    sleep 1
  done
  cat /tmp/output
  kubectl get events
  coracle lab logs --tail 20
  exit 1
}

uname -r
# Emulation is slow enough to look like silence.
coracle lab up --nodes 1 --node-lost-after 30s
coracle image import /coracle/images.tar >/dev/null
kubectl create --validate=false -f - <<'END'
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, annotations: {coracle/failover: fence}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: "nginx:1.27", resources: {limits: {cpu: 500m, memory: 64Mi}}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, clusterIP: 10.96.0.80, sessionAffinity: ClientIP, ports: [{port: 80}]}
---
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  restartPolicy: Never
  containers: [{name: main, image: "testapp:1", args: [-memory=200], resources: {limits: {memory: 48Mi}}}]
END
expect Welcome curl -sS -m 5 10.96.0.80
expect Welcome kubectl exec web-0 -- curl -sS -m 20 web
expect '^67108864 50000 100000' kubectl exec web-0 -- sh -c 'cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max | xargs'
expect OOMKilled kubectl get pod greedy

coracle lab pause node1
expect '(28)' curl -sS -m 1 10.96.0.80
coracle lab resume
coracle lab cut node1
expect '(28)' coracle lab shell node1 -- curl -sS -m 1 10.77.0.2:6443
coracle lab heal
expect Welcome curl -sS -m 5 10.96.0.80
coracle lab kill node1
coracle lab start node1
expect Welcome curl -sS -m 5 10.96.0.80

coracle lab down
expect '^0$' sh -c 'find /sys/fs/cgroup -name "coracle*" | wc -l'
expect nsdelegate grep cgroup2 /proc/mounts
echo 'All is well'
