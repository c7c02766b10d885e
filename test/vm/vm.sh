#!/usr/bin/env bash
# Emulated Debian machines with systemd, networked as VirtualBox's are: each has 10.0.2.15 and the default route
# on eth0, and its own address on eth1. They run in a network namespace with no route out.
#
#   vm.sh up NAME...            make or power on server1 (192.168.60.10) or nodeN (192.168.60.1N); wait for SSH
#   vm.sh run NAME COMMAND      run a shell command in it, as root
#   vm.sh put NAME FILE...      copy files or folders to its /var/tmp
#   vm.sh host PROGRAM ARGS...  run a program beside the machines, at 192.168.60.1
#   vm.sh off | pause | resume | destroy NAME...
#   vm.sh running NAME          succeed if it has power
#   vm.sh down                  destroy them all
#
# A machine has 512 MiB, or VM_MEMORY.
set -euo pipefail
tools=$(realpath -m "$(dirname "$0")/../../.tools")
image=$tools/vm-root
state=$tools/vms
namespace=coracle-vm-$(cksum <<<"$state" | cut -d' ' -f1)

number() { if [[ $1 == node[1-9] ]]; then echo "1${1#node}"; else echo 10; fi; }
host() { ip netns exec "$namespace" "$@"; }
monitor() { socat - "UNIX-CONNECT:/run/$namespace/$1.monitor" <<<"$2" >/dev/null; }
running() { [[ -s $state/$1.pid ]] && grep -qsa "$state/$1.qcow2" "/proc/$(<"$state/$1.pid")/cmdline"; }

# One connection serves all of a machine's commands: a key exchange takes seconds here.
run() {
  host ssh -F none -i "$image/key" -p "22$(number "$1")" -o BatchMode=yes -o LogLevel=error -o ConnectTimeout=60 \
    -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o KexAlgorithms=curve25519-sha256 \
    -o ServerAliveInterval=5 -o ServerAliveCountMax=24 \
    -o ControlMaster=auto -o ControlPersist=yes -o "ControlPath=/run/$namespace/$1.ssh" \
    vagrant@127.0.0.1 "sudo bash -c $(printf %q "${*:2}")"
}

put() {
  local file
  for file in "${@:2}"; do
    tar -C "$(dirname "$file")" -ch "$(basename "$file")" | run "$1" 'tar -C /var/tmp -xm --no-same-owner'
  done
}

make_network() {
  [[ ! -e /run/netns/$namespace ]] || return 0
  mkdir -p "$state" "/run/$namespace"
  ip netns add "$namespace"
  host ip -batch - <<END
link set lo up
link add private up type bridge
address add 192.168.60.1/24 dev private
END
}

power_on() {
  local name=$1 n
  n=$(number "$name")
  [[ -e $state/$name.qcow2 ]] || qemu-img create -q -f qcow2 -F qcow2 -b "$image/root.qcow2" "$state/$name.qcow2"
  host ip link show "$name" &>/dev/null || host ip tuntap add "$name" mode tap
  host ip link set "$name" up master private
  # cache=unsafe skips only this machine's flushes. A power cut still loses all that the guest has not flushed.
  host qemu-system-x86_64 -daemonize -pidfile "$state/$name.pid" -nodefaults -display none \
    -accel tcg -cpu qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq -m "${VM_MEMORY:-512}" \
    -uuid 0c07ac1e-0000-4000-8000-000000000000 -rtc clock=vm -device virtio-rng-pci \
    -kernel "$image/vmlinuz" -initrd "$image/initrd" -append 'root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off quiet' \
    -drive "file=$state/$name.qcow2,if=virtio,cache=unsafe" \
    -netdev "user,id=nat,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:22$n-:22" -device virtio-net-pci,netdev=nat,mac=52:54:00:00:00:01 \
    -netdev "tap,id=private,ifname=$name,script=no,downscript=no" -device "virtio-net-pci,netdev=private,mac=52:54:00:00:01:$n" \
    -serial "file:$state/$name.console" -monitor "unix:/run/$namespace/$name.monitor,server,nowait"
}

await_ssh() {
  local deadline=$((SECONDS + 900))
  until run "$1" true </dev/null &>/dev/null; do
    if ((SECONDS > deadline)) || ! running "$1"; then
      echo "$1 did not boot; see $state/$1.console" >&2
      exit 1
    fi
    sleep 2
  done
}

# What Vagrant does to a new machine. Restricted user networking offers no gateway, so that is added too.
personalise() {
  run "$1" "set -e; [ \$(hostname) = debian ] || exit 0
    printf '%s\n' 'post-up ip route replace default via 10.0.2.2' 'auto eth1' 'iface eth1 inet static' \
      'address 192.168.60.$(number "$1")/24' >>/etc/network/interfaces
    ip route replace default via 10.0.2.2; ifup eth1
    sed -i s/debian/$1/ /etc/hosts /etc/hostname; hostname $1; sync" </dev/null
}

up() {
  local name
  [[ -e $image/root.qcow2 ]] || "$(dirname "$0")/root.sh" "$image"
  make_network
  for name; do running "$name" || power_on "$name"; done
  for name; do await_ssh "$name" && personalise "$name"; done
}

off() {
  ! running "$1" || kill -KILL "$(<"$state/$1.pid")"
  while running "$1"; do sleep 0.1; done
  ssh -F none -S "/run/$namespace/$1.ssh" -O exit unused &>/dev/null || true
}

pause() { monitor "$1" stop; }
resume() { monitor "$1" cont; }
destroy() { off "$1" && rm -f "$state/$1".*; }

down() {
  local disk
  for disk in "$state"/*.qcow2; do destroy "$(basename "$disk" .qcow2)"; done
  [[ ! -e /run/netns/$namespace ]] || ip netns delete "$namespace"
  rm -rf "$state" "/run/${namespace:?}"
}

case ${1:-} in
  up | run | put | host | running | down) "$@" ;;
  off | pause | resume | destroy) for name in "${@:2}"; do "$1" "$name"; done ;;
  *) sed -n '2,13s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
