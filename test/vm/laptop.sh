#!/usr/bin/env bash
# A user's laptop: Debian's Vagrant and libvirt, with no Go, no make and no route out. It has a root and namespaces
# of its own, so nothing is installed on this machine. Its box "emulated" is the machine that root.sh builds.
#
#   laptop.sh up             start it, with a copy of this checkout as Windows would have it (CRLF)
#   laptop.sh run COMMAND    run a shell command in that checkout
#   laptop.sh put FILE...    copy files or folders to that checkout
#   laptop.sh down           remove it, and its machines
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
image=$repository/.tools/vm-root
base=$repository/.tools/vagrant-root
state=$repository/.tools/laptop

build_base() {
  rm -rf --one-file-system "$base.partial"
  mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
    --include=vagrant,vagrant-libvirt,libvirt-daemon,libvirt-daemon-driver-qemu,libvirt-clients,qemu-system-x86,qemu-utils \
    --include=dnsmasq-base,iptables,iproute2,openssh-client,curl,procps bookworm "$base.partial"
  mv "$base.partial" "$base"
}

# The first process of the laptop's namespaces. When it ends, so does all that runs in them.
boot() {
  local root=$state/root device
  ip link set lo up
  mount -t overlay overlay -o "lowerdir=$base,upperdir=$state/changes,workdir=$state/work" "$root"
  mount -t proc proc "$root/proc"
  mount -t sysfs sysfs "$root/sys"
  mount -t tmpfs tmpfs "$root/run"
  mount -t tmpfs tmpfs "$root/dev"
  mkdir -p "$root"/{dev/pts,dev/net,box,etc/libvirt,var/lib/libvirt/images}
  for device in null zero random urandom tty net/tun; do cp -a "/dev/$device" "$root/dev/$device"; done
  ln -s /proc/self/fd "$root/dev/fd"
  ln -s pts/ptmx "$root/dev/ptmx"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  mount --bind -o ro "$image" "$root/box"
  : >"$root/etc/resolv.conf"
  printf '%s\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' 'dynamic_ownership = 0' 'remember_owner = 0' \
    'namespaces = []' 'cgroup_controllers = []' 'stdio_handler = "file"' 'max_core = 0' >"$root/etc/libvirt/qemu.conf"
  exec chroot "$root" bash -c 'useradd --system --user-group libvirt-qemu; libvirtd & wait'
}

# The box says how to boot it, so the Vagrantfile is the user's own.
add_box() {
  run 'mkdir /tmp/box && cd /tmp/box && cat >Vagrantfile && ln -s /box/root.qcow2 box.img
    echo "{\"provider\": \"libvirt\", \"format\": \"qcow2\", \"virtual_size\": 8}" >metadata.json
    tar -chf ../emulated.box ./* && vagrant box add --name emulated ../emulated.box && rm ../emulated.box' >/dev/null <<'END'
Vagrant.configure("2") do |config|
  config.vm.boot_timeout = 900
  config.ssh.private_key_path = "/box/key"
  config.vm.provider "libvirt" do |libvirt|
    libvirt.driver = "qemu"
    libvirt.cpu_mode = "custom"
    libvirt.cpu_model = "Westmere"
    libvirt.kernel = "/box/vmlinuz"
    libvirt.initrd = "/box/initrd"
    libvirt.cmd_line = "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off quiet"
    libvirt.disk_driver cache: "unsafe"
    libvirt.graphics_type = "none"
    libvirt.random model: "random"
  end
end
END
}

first_process() { pgrep -P "$(<"$state/pid")"; }
running() { [[ -s $state/pid ]] && grep -qsa laptop.sh "/proc/$(<"$state/pid")/cmdline"; }

run() {
  nsenter --target "$(first_process)" --net --mount --pid --uts --ipc chroot "$state/root" \
    env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 VAGRANT_CHECKPOINT_DISABLE=1 \
    bash -c "cd '/root/my lab' && $*"
}

put() {
  local file
  for file; do tar -C "$(dirname "$file")" -ch "$(basename "$file")" | run 'tar -x --no-same-owner'; done
}

up() {
  [[ -e $image/root.qcow2 ]] || "$(dirname "$0")/root.sh" "$image"
  [[ -e $base ]] || build_base
  down
  mkdir -p "$state"/{root,work,'changes/root/my lab'}
  unshare --net --mount --pid --uts --ipc --kill-child "$0" boot </dev/null &>"$state/log" &
  echo $! >"$state/pid"
  until run virsh version &>/dev/null; do
    sleep 0.2
    running || { cat "$state/log" >&2 && exit 1; }
  done
  git -C "$repository" -c safe.directory='*' ls-files -z --cached --others --exclude-standard | tar -C "$repository" --null -T - -c |
    run 'tar -x --no-same-owner && grep -rlIZ . | xargs -0 sed -i "s/\r\?$/\r/"'
  add_box
}

down() {
  ! running || kill -KILL "$(first_process)"
  while running; do sleep 0.1; done
  rm -rf --one-file-system "$state"
}

case ${1:-} in
  up | run | put | down | boot) "$@" ;;
  *) sed -n '2,8s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
