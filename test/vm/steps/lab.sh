# shellcheck shell=bash
# A lab's short life on Debian's stock kernel with cgroup v2. It catches what a newer kernel, or cgroup v1, hides.

in_lab() { on node9 "PATH=/var/tmp/bin:\$PATH; $*"; }

step_lab() {
  vm.sh destroy node9
  VM_MEMORY=2048 vm.sh up node9
  vm.sh put node9 bin .tools/images.tar test/vm/manifests/lab.yaml
  in_lab 'apt-get update -qq && apt-get install -y -qq --no-install-recommends containerd crun >/dev/null 2>&1'
  in_lab 'coracle lab up --nodes 1 --node-lost-after 30s && coracle image import /var/tmp/images.tar >/dev/null'
  in_lab coracle kubectl create -f /var/tmp/lab.yaml

  local call='curl -sS -m 5 10.96.0.80'
  expect Welcome in_lab "$call"
  expect Welcome in_lab coracle kubectl exec web-0 -- curl -sS -m 20 web
  expect '^67108864 50000 100000' in_lab 'coracle kubectl exec web-0 -- cat /sys/fs/cgroup/{memory,cpu}.max | xargs'
  expect OOMKilled in_lab coracle kubectl get pod greedy

  in_lab coracle lab pause node1
  expect '\(28\)' in_lab "$call"
  in_lab 'coracle lab resume && coracle lab cut node1'
  expect '\(28\)' in_lab coracle lab shell node1 -- curl -sS -m 1 10.77.0.2:6443
  in_lab coracle lab heal
  expect Welcome in_lab "$call"
  in_lab 'coracle lab kill node1 && coracle lab start node1'
  expect Welcome in_lab "$call"

  in_lab coracle lab down
  expect '^0$' in_lab 'find /sys/fs/cgroup -name "coracle*" | wc -l'
  expect nsdelegate in_lab grep cgroup2 /proc/mounts
  vm.sh destroy node9
}
