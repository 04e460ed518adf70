#!/bin/bash
# Boots Debian with its PyTorch and a slow disk, and runs guest/pytorch.sh in it.
. tests/system/host.sh
root=$work/root
debian_root "$root" python3-torch
cp "$deb" "$root/opt/test/this.deb"
cp tests/programs/pytorch-job.py "$root/opt/test"
make_disk "$root" pytorch.sh
boot_disk pytorch "$(kernel bookworm)" "" -cpu Nehalem -smp 2 "${slow_disk[@]}"
