#!/bin/bash
# What is in dist/, and the .rpm's scriptlets in a scratch root.
. tests/system/host.sh
rpm=dist/$name-$version-1.$arch.rpm tarball=dist/$name-$version-linux-$arch.tar.gz

newest_glibc() { objdump -T "$binary" | grep -o 'GLIBC_[0-9.]*' | cat - <(echo GLIBC_2.28) | sort -V | tail -n 1; }
other_libraries() { objdump -p "$binary" | awk '$1 == "NEEDED" && $2 !~ /^(lib(c|m|dl|pthread|rt)\.so|ld-linux)/'; }
check "the binary needs no more than glibc 2.28" is GLIBC_2.28 newest_glibc
check "the binary needs no other library" is "" other_libraries

check "lintian finds no error" lintian --allow-root --fail-on error "$deb"
rpmlint_errors() { { rpmlint "$rpm" || true; } | sed -n 's/.*: E: //p'; }
check "rpmlint finds no error but the missing signature" is no-signature rpmlint_errors

for listing in "dpkg-deb --contents $deb" "rpm -qlp $rpm" "tar -tf $tarball"; do
	files=$($listing)
	for file in "bin/$name" "system/$name.service" "etc/(default|sysconfig)/$name" include/gpu_ebpf_bridge.h "man8/$name.8" \
		"completions/$name" "/_$name"; do
		grep -qE "$file" <<<"$files" || missing+=" $file"
	done
	check "${listing##*/} has every part" is "" echo -n "${missing-}"
	check "${listing##*/} has nothing of NVIDIA's and no simulator" fails grep -iE 'nvidia|nvml|simulator' <<<"$files"
done
check "the .deb depends on libc alone" is "libc6 (>= 2.28)" dpkg-deb --field "$deb" Depends
check "the .rpm does not depend on NVIDIA" fails grep -i nvidia <(rpm -qRp "$rpm")

stage "$work/twice" DEFAULTSDIR=/etc/default
echo edited >"$work/twice/etc/default/$name"
stage "$work/twice" DEFAULTSDIR=/etc/default
check "make install keeps edited options" is edited cat "$work/twice/etc/default/$name"
check "the unit follows PREFIX" grep -q "^ExecStart=/usr/local/bin/$name" "$work/twice/usr/local/lib/systemd/system/$name.service"

# There is no systemd in this root, so its systemctl only records how it was called. The guests run the same hooks.
root=$work/root
mkdir -p "$root"/{bin,dev,run/systemd/system,sys/fs/bpf}
copy_libraries "$root" "$binary" "$(command -v busybox)"
cp "$(command -v busybox)" "$root/bin"
chroot "$root" /bin/busybox --install /bin
printf '#!/bin/sh\necho "$*" >>/calls\n' | install /dev/stdin "$root/bin/systemctl"
touch "$root/dev/null"
mount -t bpf bpf "$root/sys/fs/bpf"
trap 'umount "$root/sys/fs/bpf"; rm -rf "$work"' EXIT
in_root() { rpm --root "$root" --dbpath /rpmdb --nodeps "$@" 2> >(grep -v '^rpm: ' >&2); }

check "the .rpm installs" in_root --install "$rpm"
echo 'OPTIONS="--keep-pins --pin-dir=/sys/fs/bpf/mine"' >"$root/etc/sysconfig/$name"
chroot "$root" $name --mode=mock --keep-pins --pin-dir=/sys/fs/bpf/mine --log-level=error &
check "its binary publishes" eventually is "$map_count" pins "$root"
kill $! && wait
rm "$root/calls"
check "it upgrades" in_root --upgrade --replacepkgs "$rpm"
check "  with a restart" grep -q "try-restart $name.service" "$root/calls"
check "  and no stop" fails grep -E 'stop|disable' "$root/calls"
check "  and keeps edited options" grep -q mine "$root/etc/sysconfig/$name"
check "it is erased" in_root --erase $name
check "  with a stop and a disable" says "stop $name.*disable $name" cat "$root/calls"
check "  and leaves no pins" is 0 pins "$root"
check "  and no files" is "" find "$root/usr" -name '*gpu*'
