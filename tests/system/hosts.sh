#!/bin/bash
# One boot for the hosts that are not like a fresh Debian: upgraded, without a descriptor store, edited, under MIG.
. tests/system/host.sh
root=$work/root
debian_root "$root"
cp "$deb" "$root/opt/test/this.deb"
for release in "$cache"/released/*; do
	cp "$release/$name.deb" "$root/opt/test/released-${release##*/}.deb"
done
make_disk "$root" hosts.sh
boot_disk hosts "$(kernel bookworm)" ""
