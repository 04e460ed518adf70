#!/bin/bash
# Boots Debian with the manual and what `make` leaves in a checkout, and runs guest/manual.sh in it.
. tests/system/host.sh
root=$work/root
debian_root "$root" sudo jq procps man-db podman crun netavark
install -D -t "$root/checkout" Cargo.toml README.md docs/*.md
install -D -t "$root/checkout/dist" "$deb" "$tarball" "$image_archive"
make_disk "$root" manual.sh
boot_disk manual "$(kernel bookworm)" ""
