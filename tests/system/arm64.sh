#!/bin/bash
# The arm64 packages, then the image's daemon and BPF consumers on an emulated arm64 kernel.
export PACKAGE_ARCH=aarch64
. tests/system/host.sh
tests/system/packages.sh | sed 's/^\(ok\|FAILED\) - /&arm64: /'

# The guest's root is the image, so the daemon runs on the image's own glibc.
root=$work/root
mkdir "$root" "$work/image"
tar --extract --file "$image_archive" --directory "$work/image"
blob() { echo "$work/image/blobs/sha256/$(jq -r "$1 | ltrimstr(\"sha256:\")" "$2")"; }
manifest=$(blob '.manifests[0].digest' "$work/image/index.json")
check "the image is marked arm64" is arm64 jq -r .architecture "$(blob .config.digest "$manifest")"
tar --extract --file "$(blob '.layers[0].digest' "$manifest")" --directory "$root"

debian=$cache/debian-arm64
[[ -d $debian ]] ||
	DEBIAN_ARCH=arm64 tests/tools/debian-fetch.sh bookworm main bash-static,busybox-static,libbpf1,libelf1,zlib1g "$debian"
install -D "$debian/bin/bash-static" "$root/bin/bash"
install -t "$root/bin" "$debian/bin/busybox"
libraries=$root/opt/test/lib programs=$cache/programs-arm64
install -D -t "$libraries" "$debian"/usr/lib/*/lib{bpf,elf}.so.1 "$debian"/lib/*/libz.so.1
ln -s libbpf.so.1 "$libraries/libbpf.so"
install -Dp -t "$programs" "$built/nvml.h"
ZIG_GLOBAL_CACHE_DIR=$cache/zig make -s BUILT="$programs" "$programs"/{consumer,stalled-job,simulator.so} \
	CC="$target/zig/bin/python -m ziglang cc -target aarch64-linux-gnu.2.36 -idirafter /usr/include -L$libraries"
install -t "$root/opt/test" "$programs"/{consumer,stalled-job,simulator.so} "$built"/*.bpf.o tests/system/{checks.sh,guest/*}
echo "$map_count" >"$root/opt/test/map-count"

(cd "$root" && find . | cpio --quiet --create --format newc) >"$work/initramfs"
boot arm64 rdinit=/opt/test/arm64.sh -accel tcg -smp 2 -kernel "$(kernel bookworm)" -initrd "$work/initramfs"
