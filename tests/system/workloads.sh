#!/bin/bash
# Boots Debian with real systemd and real cgroups, and runs guest/workloads.sh in it.
. tests/system/host.sh
root=$work/root
debian_root "$root"
cp "$deb" "$root/opt/test/this.deb"
cp "$built/run" "$root/opt/test"
install "$(command -v jq)" "$root/usr/local/bin"
ldd "$(command -v jq)" | grep -oE '/[^ ]*/lib(jq|onig)\.so[^ ]*' | xargs install -D -t "$root/usr/lib"

headers=$cache/kernel-headers
if [[ ! -d $headers ]]; then
	release=$(grep -aoPm1 '6\.1\.0-\d+(?=-cloud)' "$(kernel bookworm)" | sed -n 1p)
	tests/tools/debian-fetch.sh bookworm main "linux-headers-$release-cloud-amd64,linux-headers-$release-common,linux-kbuild-6.1" "$headers"
fi
cp -r tests/programs/kernel-module "$work"
make -s -C "$headers"/usr/src/*-common O="$(echo "$headers"/usr/src/*-cloud-amd64)" M="$work/kernel-module" modules
cp "$work/kernel-module/say.ko" "$root/opt/test"

make_disk "$root" workloads.sh
boot_disk workloads "$(kernel bookworm)" ""
