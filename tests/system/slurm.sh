#!/bin/bash
# Boots Debian with its real Slurm, and runs guest/slurm.sh in it.
. tests/system/host.sh
root=$work/root
debian_root "$root" slurmctld slurmd slurm-client jq
cp "$deb" "$root/opt/test/this.deb"
install "$(command -v busybox)" "$root/opt/test"
# The guest is set up with the very lines that the manual gives.
# shellcheck disable=SC2016 # Markdown's fences
block docs/slurm.md Prolog= >"$root/opt/test/hooks.conf"
# shellcheck disable=SC2016
block docs/workloads.md --output=cat | sed 's/^sudo //' >"$root/opt/test/team-hours.sh"
make_disk "$root" slurm.sh
boot_disk slurm "$(kernel bookworm)" ""
