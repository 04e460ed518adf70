#!/bin/bash
# Boots Debian with real systemd, on two kernels and both cgroup layouts, and runs guest/systemd.sh in it.
. tests/system/host.sh

root=$work/root
debian_root "$root"
cp "$deb" "$root/opt/test/first.deb"
# The next release: the same files, under a higher version.
dpkg-deb --raw-extract "$deb" "$work/next"
sed -i 's/^Version: .*/&+next/' "$work/next/DEBIAN/control"
dpkg-deb -Znone --build "$work/next" "$root/opt/test/next.deb" >/dev/null

make_disk "$root" systemd.sh

old=$(kernel bullseye) new=$(kernel bookworm)
boot_disk linux-5.10-hybrid "$old" systemd.unified_cgroup_hierarchy=0 -action reboot=reset >"$work/old.out" &
boot_disk linux-6.1-unified "$new" "" -action reboot=reset >"$work/new.out" &
wait
cat "$work"/{old,new}.out
