#!/bin/bash
# Boots Debian with real systemd and real cgroups, and runs guest/workloads.sh in it.
. tests/system/host.sh
root=$work/root
debian_root "$root"
cp "$deb" "$root/opt/test/this.deb"
cp "$built/run" "$root/opt/test"
install "$(command -v jq)" "$root/usr/local/bin"
ldd "$(command -v jq)" | grep -oE '/[^ ]*/lib(jq|onig)\.so[^ ]*' | xargs install -D -t "$root/usr/lib"
make_disk "$root" workloads.sh
boot_disk workloads "$(kernel bookworm)" ""
