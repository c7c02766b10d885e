#!/usr/bin/env bash
# Builds a small Debian 12 machine in a folder: root.qcow2, vmlinuz, initrd, and the SSH key of its user, vagrant.
# Like a fresh box, it has no container runtime. Its apt finds one in a repository on its own disk.
set -euo pipefail
out=$(realpath -m "$1")
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
root=$work/root

mmdebstrap --quiet --variant=apt --skip=cleanup/apt/lists --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --include=systemd-sysv,udev,dbus,kmod,ifupdown,isc-dhcp-client,iproute2,openssh-server,sudo,curl,procps,make \
  --include=linux-image-cloud-amd64,tiny-initramfs bookworm "$root"

# The packages are repacked, because an emulated processor takes minutes over xz.
stock_repository() {
  local package
  chroot "$root" apt-get install -qq --download-only --no-install-recommends containerd crun runc nfs-kernel-server >/dev/null
  mkdir -p "$root/srv/packages" && cd "$root/srv/packages"
  for package in "$root"/var/cache/apt/archives/*.deb; do
    dpkg-deb --raw-extract "$package" "$work/unpacked"
    dpkg-deb -Znone --build "$work/unpacked" . >/dev/null
    rm -r "$package" "$work/unpacked"
  done
  dpkg-scanpackages . >Packages 2>/dev/null
  rm -rf "$root"/var/lib/apt/lists/*_* "$root"/var/cache/apt/*.bin "$root"/etc/apt/sources.list.d/*
  echo 'deb [trusted=yes] file:/srv/packages ./' >"$root/etc/apt/sources.list"
}
(stock_repository)

mkdir -p "$out"
rm -f "$out"/key*
ssh-keygen -q -t ed25519 -N '' -C vagrant -f "$out/key"
chroot "$root" sh -es "$(cat "$out/key.pub")" <<'END'
useradd --create-home --shell /bin/bash vagrant
install -d -m 700 -o vagrant -g vagrant /home/vagrant/.ssh
echo "$1" >/home/vagrant/.ssh/authorized_keys
chown vagrant: /home/vagrant/.ssh/authorized_keys
printf '%s\n' 'Defaults !fqdn' 'vagrant ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/vagrant
printf '%s\n' 'auto lo eth0' 'iface lo inet loopback' 'iface eth0 inet dhcp' >/etc/network/interfaces
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab
echo debian >/etc/hostname
printf '%s\n' '127.0.0.1 localhost' '127.0.1.1 debian' >/etc/hosts
echo 'nameserver 10.0.2.3' >/etc/resolv.conf
sed -i /force-unsafe-io/d /etc/dpkg/dpkg.cfg.d/*
systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service getty@tty1.service getty-static.service
mktirfs -o /boot/initrd -m no -M no --include-modules=virtio_pci,virtio_blk "$(ls /lib/modules)"
END
# Every copy has the same one, as the clones of a careless box do.
tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"

cp "$root"/boot/vmlinuz-* "$out/vmlinuz"
cp "$root/boot/initrd" "$out/initrd"
mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$root" "$work/disk" 8G
qemu-img convert -O qcow2 "$work/disk" "$work/root.qcow2"
mv "$work/root.qcow2" "$out/"
