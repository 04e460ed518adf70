#!/bin/bash
# Boots Linux 6.1 with 48 CPUs and nothing but guest/many-cpus.sh.
. tests/system/host.sh
root=$work/root
copy_test_programs "$root"
programs=("$binary" "$(command -v busybox)" /bin/bash)
install -D -t "$root/bin" "${programs[@]}"
copy_libraries "$root" "${programs[@]}"
(cd "$root" && find . | cpio --quiet --create --format newc) >"$work/initramfs"
boot many-cpus rdinit=/opt/test/many-cpus.sh \
	-accel tcg,thread=single -smp 48 -kernel "$(kernel bookworm)" -initrd "$work/initramfs"
