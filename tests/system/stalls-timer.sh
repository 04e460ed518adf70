#!/bin/bash
# Boots Debian with systemd and Python, on two kernels, and runs guest/stalls-timer.sh in it.
. tests/system/host.sh
root=$work/root
debian_root "$root" python3
cp "$deb" "$root/opt/test/this.deb"
cp tests/programs/{python-job,simulated_gpu}.py "$root/opt/test"
make_disk "$root" stalls-timer.sh
for release in bullseye bookworm; do
	boot_disk stalls-timer-$release "$(kernel $release)" "" -smp 2
done
