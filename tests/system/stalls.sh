#!/bin/bash
# Boots Linux 5.10 and 6.1 with a slow disk and nothing but guest/stalls.sh.
. tests/system/host.sh
root=$work/root
copy_test_programs "$root"
programs=("$binary" "$stalls" "$built/stalled-job" "$(command -v busybox)" /bin/bash)
install -D -t "$root/bin" "${programs[@]}"
copy_libraries "$root" "${programs[@]}"
(cd "$root" && find . | cpio --quiet --create --format newc) >"$work/initramfs"
for release in bullseye bookworm; do
	boot stalls-$release rdinit=/opt/test/stalls.sh -accel tcg -smp 2 -kernel "$(kernel $release)" -initrd "$work/initramfs" \
		"${slow_disk[@]}"
done
