#!/bin/bash
# Boots Debian with real systemd, on two kernels and both cgroup layouts, and runs guest/systemd.sh in it.
. tests/system/host.sh

if [[ ! -e $cache/debian.tar ]]; then
	debootstrap --variant=minbase --include=systemd,systemd-sysv,udev,dbus,kmod bookworm "$work/base" \
		"$(tests/tools/debian-fetch.sh --mirror)" >"$cache/debootstrap.log"
	tar --create --file "$work/debian.tar" --directory "$work/base" --exclude='*.deb' --one-file-system .
	mv "$work/debian.tar" "$cache"
fi
root=$work/root
mkdir -m 755 "$root"
tar --extract --file "$cache/debian.tar" --directory "$root"
copy_test_programs "$root"
cp "$deb" "$root/opt/test/first.deb"
# The next release: the same files, under a higher version.
dpkg-deb --raw-extract "$deb" "$work/next"
sed -i 's/^Version: .*/&+next/' "$work/next/DEBIAN/control"
dpkg-deb -Znone --build "$work/next" "$root/opt/test/next.deb" >/dev/null

cat >"$root/etc/systemd/system/test.service" <<END
[Unit]
Wants=dbus.service
After=dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=exec
ExecStart=/bin/sh -c '/opt/test/systemd.sh >/dev/ttyS1 2>&1'
END
mke2fs -q -t ext4 -d "$root" "$work/disk" 1G >/dev/null

# usage: guest NAME KERNEL KERNEL_ARGUMENTS
guest() {
	boot "$1" "root=/dev/nvme0n1 rootwait rw systemd.unit=test.service $3" -accel tcg -kernel "$2" \
		-drive "file=$work/disk,format=raw,if=none,id=disk,snapshot=on" -device nvme,drive=disk,serial=1 >"$work/$1.out"
}
old=$(kernel bullseye) new=$(kernel bookworm)
guest linux-5.10-hybrid "$old" systemd.unified_cgroup_hierarchy=0 &
guest linux-6.1-unified "$new" "" &
wait
cat "$work/linux-5.10-hybrid.out" "$work/linux-6.1-unified.out"
