#!/bin/bash
# The .rpm under real dnf.
. tests/system/host.sh
. tests/system/rpm-root.sh
RPM_RELEASE=2 RPM_DIRECTORY=$work packaging/rpm/build.sh >/dev/null

check "dnf refuses the .rpm without glibc" says "nothing provides libc.so.6" in_root install "$rpm"
check "dnf installs it beside glibc 2.28" in_root install "$work"/base/RPMS/*/*.rpm "$rpm"
printf '\xef\xbb\xbfOPTIONS=\x27--keep-pins --pin-dir /sys/fs/bpf/mine\x27\r\n' >"$options"
check "  and its binary publishes" publish
kill $! && wait
rm "$root/calls"
check "dnf upgrades it" in_root upgrade "$work/$name-$version-2.$arch.rpm"
check "  with a restart" grep -q "try-restart $name.service" "$root/calls"
check "  and no stop" fails grep -E 'stop|disable' "$root/calls"
check "  and keeps edited options" grep -q mine "$options"
check "  and the pins" is "$map_count" pins "$root"

# usage: purge_reads DESCRIPTION PRINTF_FORMAT [ENCODING]. The removal must find --pin-dir in a file that was saved like that.
purge_reads() {
	mkdir "$root/sys/fs/bpf/saved"
	ln "$root/sys/fs/bpf/mine/gpu_per_pid" "$root/sys/fs/bpf/saved"
	# shellcheck disable=SC2059 # the format is the file
	printf "$2" --pin-dir=/sys/fs/bpf/saved | iconv -f UTF-8 -t "${3:-UTF-8}" >"$options"
	chroot "$root" /usr/libexec/$name/pins purge
	check "removal reads options with $1" is "" ls "$root/sys/fs/bpf/saved"
	rm -r "$root/sys/fs/bpf/saved"
}
cp "$options" "$work/options"
. tests/system/guest/saved-options.sh
for_each_way_of_saving purge_reads
cp "$work/options" "$options"

check "the pins of a running bridge outlast a removal" eval "publish && chroot $root /usr/libexec/$name/pins purge && is $map_count pins $root"
kill $! && wait
check "dnf removes it" in_root remove --noautoremove $name
check "  with a stop and a disable" says "stop $name.*disable $name" cat "$root/calls"
check "  and leaves no pins" is 0 pins "$root"
check "  and no files" is "" find "$root/usr" -name '*gpu*'
