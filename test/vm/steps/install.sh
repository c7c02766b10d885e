# shellcheck shell=bash disable=SC2154
# From new machines to a cluster.

step_down() { vm.sh down && laptop.sh down; }

step_package() {
  rm -rf "$packages"
  make -s package PLATFORMS=linux/amd64 DIST="$packages/current"
  make -s package PLATFORMS=linux/amd64 DIST="$packages/newer" VERSION="$newer_version"
  (cd "$packages/current" && sha256sum --check SHA256SUMS)
}

# The machines are clones, down to the address of their default route, and have swap.
step_boot() {
  vm.sh up "${machines[@]}"
  local identity='cat /etc/machine-id /sys/class/dmi/id/product_uuid; ip route get 10.0.2.2 | head -n 1; ip route show default'
  same "the clones" "$(on node1 "$identity")" "$(on server1 "$identity")"
  on_all 'set -e; fallocate -l 256M /swap; chmod 600 /swap; mkswap -q /swap; echo /swap none swap sw >>/etc/fstab; swapon -a'
}

# install_package FOLDER MACHINE does as the Vagrantfile does.
install_package() {
  vm.sh put "$2" scripts/vagrant/install.sh "$1"/*.deb
  on "$2" "cd /var/tmp && bash install.sh $(basename "$1"/*.deb) && rm ./*.deb"
}

step_install() {
  each_machine install_package "$packages/current"
  on_all '! ps -eo comm | grep -E "coracle|containerd"'
}

services() { on "$1" 'systemctl show -p Id,ActiveState,MainPID coracle-server coracle-agent'; }

step_init() {
  on server1 "mkdir -p /etc/coracle && echo 'nodeLostAfter: ${lost_after}s' >/etc/coracle/coracle.yaml"
  on server1 coracle init | tee .tools/vms/init
  grep -q "coracle join $server" .tools/vms/init
  on server1 coracle kubeconfig >.tools/vms/kubeconfig
  same "the states of server1" Ready "$(node_state server1)"

  local before
  before=$(services server1)
  on server1 coracle init
  same "the services after a second init" "$before" "$(services server1)"
}

# All that Coracle could leave on a machine.
footprint() {
  on "$1" 'find /etc /var/lib /run -xdev -path "*coracle*" -not -path "/var/lib/dpkg/*" -not -path "/run/systemd/*"
    find /sys/fs/cgroup -type d -name "*coracle*"; grep coracle /proc/mounts
    ps -eo comm | grep -E "coracle|containerd|nginx|node_exporter|^exe"; ip -brief link | cut -d" " -f1; ip route; ip rule; ip netns'
}

# refused MACHINE CAUSE ARGS... expects one line from `coracle join ARGS`, and no change.
refused() {
  local before output
  before=$(footprint "$1")
  if output=$(on "$1" coracle join "${@:3}" 2>&1); then fail "coracle join ${*:3} was not refused"; fi
  echo "$output"
  [[ $output != *$'\n'* && $output =~ $2 ]] || fail "wanted one line with /$2/"
  same "the footprints of $1" "$before" "$(footprint "$1")"
}

step_refusals() {
  local good expired revoked
  expired=$(new_token --ttl 1s)
  good=$(new_token)
  revoked=$(new_token)
  on server1 coracle token revoke "$revoked"
  refused node1 'not a join token' "$server" --token nonsense
  refused node1 'token is wrong' "$server" --token "${good%.*}.WRONGSECRET"
  refused node1 expired "$server" --token "$expired"
  refused node1 revoked "$server" --token "$revoked"
  refused node1 'CA has another hash' "$server" --token "coracle1.$(printf %064d 0).${good##*.}"
  refused node1 192.168.60.99 192.168.60.99 --token "$good"
  refused node1 server1 "$server" --token "$good" --name server1
}

step_join() {
  local line before
  line=$(grep -o 'coracle join .*' .tools/vms/init | head -n 1)
  footprint node1 >.tools/vms/clean-footprint
  on node1 "$line"
  on node2 "$line"
  same "the states of the nodes" 'Ready Ready Ready' "$(node_state)"
  same "the nodes' addresses" '192.168.60.11 192.168.60.12 192.168.60.10' \
    "$(kubectl get nodes -o 'jsonpath={.items[*].status.addresses[?(@.type=="InternalIP")].address}')"

  before=$(services node1)
  on node1 "$line"
  same "the services after a second join" "$before" "$(services node1)"
  vm.sh put server1 .tools/images.tar
  on server1 'coracle image import /var/tmp/images.tar && rm /var/tmp/images.tar'
}
