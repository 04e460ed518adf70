#!/bin/bash
# What is in dist/.
. tests/system/host.sh

newest_glibc() { readelf --version-info "$binary" "$stalls" | grep -o 'GLIBC_[0-9.]*' | cat - <(echo GLIBC_2.28) | sort -V | tail -n 1; }
other_libraries() { readelf --dynamic "$binary" "$stalls" | awk '/NEEDED/ && !/\[(lib(c|m|dl|pthread|rt)\.so|ld-linux)/'; }
check "the binaries need no more than glibc 2.28" is GLIBC_2.28 newest_glibc
check "  and no other library" is "" other_libraries
check "the daemon has no BPF program inside" eval "grep -q stalls_switch $stalls && ! grep -q stalls_switch $binary"

check "lintian finds no error" lintian --allow-root --fail-on error "$deb"
rpmlint_errors() { { rpmlint "$rpm" || true; } | sed -n 's/.*: E: //p'; }
check "rpmlint finds no error but the missing signature" is no-signature rpmlint_errors

for listing in "dpkg-deb --contents $deb" "rpm -qlp $rpm" "tar -tf $tarball"; do
	files=$($listing)
	for file in "bin/$name" "libexec/$name/pins" "system/$name.service" "system/$name-pins.service" \
		"system/$name-metrics.timer" "$name/alerts.yml" "$name/dashboard.json" \
		"etc/(default|sysconfig)/$name|$name/default" include/gpu_ebpf_bridge.h "man8/$name.8" "completions/$name" "/_$name" \
		bin/gpu-stalls man8/gpu-stalls.8 completions/gpu-stalls /_gpu-stalls examples/Makefile "$name/"{dcgm,billing}-rules.yml \
		"libexec/$name/slurm-"{prolog,epilog,health-check} "$name/node-problem-detector.json"; do
		grep -qE "$file" <<<"$files" || missing+=" $file"
	done
	check "${listing##*/} has every part" is "" echo -n "${missing-}"
	check "${listing##*/} has nothing of NVIDIA's and no simulator" fails grep -iE 'nvidia|nvml|simulator' <<<"$files"
done
unpacked_binaries() {
	dpkg-deb --fsys-tarfile "$deb" | tar -xO "./usr/bin/$name" | cksum
	rpm2cpio "$rpm" | cpio --quiet --extract --to-stdout "./usr/bin/$name" | cksum
	tar -xOf "$tarball" --wildcards "*/bin/$name" | cksum
}
check "no package strips or changes the binary" is "$(cksum <"$binary")" eval 'unpacked_binaries | uniq'
check "the packages are marked $arch" is "$debian_arch $arch" \
	echo "$(dpkg-deb --field "$deb" Architecture) $(rpm -qp --queryformat '%{ARCH}' "$rpm")"
check "the .deb depends on libc alone" is "libc6 (>= 2.28)" dpkg-deb --field "$deb" Depends
check "the .rpm does not depend on NVIDIA" fails grep -i nvidia <(rpm -qRp "$rpm")

stage "$work/twice" DEFAULTSDIR=/etc/default
echo edited >"$work/twice/etc/default/$name"
stage "$work/twice" DEFAULTSDIR=/etc/default
check "make install keeps edited options" is edited cat "$work/twice/etc/default/$name"
check "the unit follows PREFIX" grep -q "^ExecStart=/usr/local/bin/$name" "$work/twice/usr/local/lib/systemd/system/$name.service"
check "the examples build where they are installed" make -s -C "$work/twice/usr/local/share/doc/$name/examples"
