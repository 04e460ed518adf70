# shellcheck shell=bash disable=SC2034,SC2154 # the suites that source this share the variables
# A scratch root for real dnf. Its systemctl only records how it was called: the guests run the same hooks under systemd.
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

echo "[main]" >"$work/dnf.conf"
in_root() {
	dnf --assumeyes --installroot="$root" --releasever=8 --config="$work/dnf.conf" --setopt=reposdir=/dev/null "$@" >"$work/log" 2>&1 &&
		! grep -qi 'scriptlet failed' "$work/log" && return
	cat "$work/log"
	false
}
publish() {
	chroot "$root" "$name" --mode=mock --keep-pins --pin-dir=/sys/fs/bpf/mine --log-level=error &
	eventually is "$map_count" pins "$root"
}
