#!/bin/bash
# From each earlier release's .rpm to this one, under real dnf and a loaded consumer.
. tests/system/host.sh
. tests/system/rpm-root.sh
in_root install "$work"/base/RPMS/*/*.rpm

# usage: gadget_reads_from PID
gadget_reads_from() { eventually says "^1 1 2 [0-9]+ $1 " ask meta; }
edited='OPTIONS="--pin-dir=/sys/fs/bpf/mine"'

for release in "$cache"/released/*; do
	check "dnf installs ${release##*/}" in_root install "$release/$name.rpm"
	copy_libraries "$root" "$release/$name"
	echo "$edited" >"$options"
	chroot "$root" $name --mode=mock --keep-pins --pin-dir=/sys/fs/bpf/mine --log-level=error &
	old=$!
	eventually chroot "$root" $name --health --pin-dir=/sys/fs/bpf/mine >/dev/null
	start_gadget exec "$built/consumer" "$built/gadget.bpf.o" "$root/sys/fs/bpf/mine"
	check "  and a gadget reads from it" gadget_reads_from $old
	check "  and dnf takes this release for an upgrade" in_root upgrade "$rpm"
	check "  and keeps the edited options" is "$edited" cat "$options"
	kill $old && wait $old
	publish
	check "  and the same gadget reads from the new daemon" gadget_reads_from $!
	# shellcheck disable=SC2154 # coproc sets it
	kill $! "$gadget_PID" && wait
	in_root remove --noautoremove $name
done
