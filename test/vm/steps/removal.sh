# shellcheck shell=bash disable=SC2154
# Machines that leave, and return by the other ways to install.

serves_on() {
  expect '^Ready$' node_state "$1"
  new_pods_run "$1"
  spread_frontend
  expect 'Welcome to nginx' fetch "192.168.60.1${1#node}:30080"
}

# A new machine takes a dead one's name. It is installed from the tarball, and has only runc.
step_rebuild() {
  vm.sh destroy node2
  vm.sh up node2
  vm.sh put node2 "$packages"/newer/*.tar.gz
  on node2 'set -e; apt-get update -qq; apt-get install -y -qq --no-install-recommends containerd nfs-common >/dev/null 2>&1
    cd /var/tmp; tar -xf coracle_*.tar.gz; coracle_*/install.sh'
  expect '^NotReady$' node_state node2
  join_cluster node2
  serves_on node2
}

step_reset() {
  kubectl apply -f test/vm/manifests/writer.yaml
  expect '^1$' kubectl logs deployment/writer
  on node1 'ip link add theirs type bridge && coracle reset && coracle reset && ip link delete theirs'
  on node1 'test -s /var/lib/coracle/agent/volumes/*/records'
  same "the notes on the NFS server" 'from node1' "$(on server1 cat /srv/share/note)"
  on node1 coracle reset --delete-volumes
  same "the footprints of node1" "$(<.tools/vms/clean-footprint)" "$(footprint node1)"
  kubectl delete -f test/vm/manifests/writer.yaml --wait=false
}

# An emulated machine would compile for hours, so the clone is built here and installed there.
step_make_install() {
  local clone=.tools/vms/clone
  rm -rf $clone
  git -c safe.directory='*' clone -q --depth 1 "file://$PWD" $clone
  make -s -C $clone
  vm.sh put node1 $clone
  on node1 'set -e; apt-get purge -y -qq coracle >/dev/null; make -s -C /var/tmp/clone install; rm -r /var/tmp/clone'
  join_cluster node1
  serves_on node1
}
