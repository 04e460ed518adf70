#!/bin/bash
# The .rpm under real dnf, in a scratch root. Its systemctl only records how it was called: the guests run the same
# hooks under systemd.
. tests/system/host.sh
root=$work/root options=$work/root/etc/sysconfig/$name

mkdir -p "$root"/{dev,usr/bin,run/systemd/system,sys/fs/bpf}
ln -s usr/bin "$root/bin"
tools=(/bin/{sh,cat,grep,rm,sed,sleep} /usr/bin/tr)
cp "${tools[@]}" "$root/usr/bin"
copy_libraries "$root" "$binary" "${tools[@]}"
printf '#!/bin/sh\necho "$*" >>/calls\n' | install /dev/stdin "$root/usr/bin/systemctl"
touch "$root/dev/null"
mount -t bpf bpf "$root/sys/fs/bpf"
trap 'umount "$root/sys/fs/bpf"; rm -rf "$work"' EXIT

# Stands for the base system of RHEL 8: a shell, and glibc up to 2.28.
{
	printf '%s\n' "Name: base" "Version: 8" "Release: 1" "Summary: Base" "License: none" "Provides: /bin/sh rtld(GNU_HASH)"
	"$(rpm --eval '%{_rpmconfigdir}')/elfdeps" --provides /lib/x86_64-linux-gnu/{ld-linux-x86-64.so.2,lib{c,m}.so.6,lib{dl.so.2,pthread.so.0}} |
		grep -vE 'GLIBC_2\.(29|[3-9][0-9])' | sed 's/^/Provides: /'
	printf '%s\n' %description Base %files
} >"$work/base.spec"
rpmbuild --quiet -bb "$work/base.spec" --define "_topdir $work/base"
RPM_RELEASE=2 RPM_DIRECTORY=$work packaging/rpm/build.sh >/dev/null

echo "[main]" >"$work/dnf.conf"
in_root() {
	dnf --assumeyes --installroot="$root" --releasever=8 --config="$work/dnf.conf" --setopt=reposdir=/dev/null "$@" >"$work/log" 2>&1 &&
		! grep -qi 'scriptlet failed' "$work/log" && return
	cat "$work/log"
	false
}
publish() {
	chroot "$root" $name --mode=mock --keep-pins --pin-dir=/sys/fs/bpf/mine --log-level=error &
	eventually is "$map_count" pins "$root"
}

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

# usage: purge_reads DESCRIPTION PRINTF_FORMAT. The removal must find --pin-dir in a file that was saved like that.
purge_reads() {
	mkdir "$root/sys/fs/bpf/saved"
	ln "$root/sys/fs/bpf/mine/gpu_per_pid" "$root/sys/fs/bpf/saved"
	# shellcheck disable=SC2059 # the format is the file
	printf "$2" --pin-dir=/sys/fs/bpf/saved >"$options"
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
