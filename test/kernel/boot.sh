#!/usr/bin/env bash
# Runs guest.sh on Debian's stock kernel with cgroup v2, in an emulated machine with no network.
# It catches what a newer kernel, or cgroup v1, hides. It needs Debian on x86-64, and `make build images`.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -m 777 "$work/download" # apt downloads as its own user
cd "$work/download"
apt-get download -qq "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')"
cd ..
dpkg-deb --extract download/*.deb kernel

mkdir -p root/{bin,sbin,usr/bin,lib,proc,sys,dev,run,tmp,etc,root,var/lib,coracle}
cp "$repository/.tools/programs/busybox" root/bin/
for applet in $(root/bin/busybox --list); do
  [[ $applet == busybox || $applet == sh ]] || ln -s busybox "root/bin/$applet"
done
ln -s /bin/busybox root/sbin/modprobe
ln -s /usr/bin/dash root/bin/sh
for program in containerd containerd-shim-runc-v2 crun runc nsenter tail dash curl; do
  program=$(command -v $program)
  cp "$program" root/usr/bin/
  { ldd "$program" || true; } | awk 'match($0, /\/[^ ]+/) { print substr($0, RSTART, RLENGTH) }' |
    xargs -r cp --dereference --parents --target-directory=root
done
modules=$(find kernel -type d -path '*/lib/modules' -prune)
mv "$modules" root/lib/
root/bin/busybox depmod -b root "$(ls root/lib/modules)"
cp "$repository"/bin/* "$repository/.tools/images.tar" root/coracle/
cp "$repository/test/kernel/guest.sh" root/init
echo 'root:x:0:0::/root:/bin/sh' >root/etc/passwd
mke2fs -q -t ext4 -d root disk 3G

# This kernel has NVMe and ext4 built in, so it needs no initramfs.
timeout 30m qemu-system-x86_64 -accel tcg -cpu max -m 2048 -nic none -display none -serial stdio -no-reboot \
  -kernel kernel/boot/vmlinuz-* -drive file=disk,if=none,id=disk,format=raw,cache=unsafe -device nvme,drive=disk,serial=1 \
  -append 'root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet init=/init panic=-1 mitigations=off' </dev/null | tee console
grep -q '^All is well' console
