#!/bin/bash
# Boots a kernel that has sched_ext, with nothing but guest/sched-ext.sh. The scheduler is never loaded outside it.
. tests/system/host.sh
release=${SCHED_EXT_KERNEL:-7.3.4+deb13}
image=$cache/vmlinuz-$release
if [[ ! -e $image ]]; then
	tests/tools/debian-fetch.sh trixie-backports main "linux-binary-$release-cloud-amd64" "$work/kernel"
	mv "$work"/kernel/usr/lib/modules/*/vmlinuz "$image"
fi

root=$work/root
copy_test_programs "$root"
programs=("$binary" "$built"/{schedule,starved-job} "$(command -v busybox)" "$(command -v chrt)" /bin/bash)
install -D -t "$root/bin" "${programs[@]}"
copy_libraries "$root" "${programs[@]}"
(cd "$root" && find . | cpio --quiet --create --format newc) >"$work/initramfs"
# With -icount the guest's clock counts instructions, so its figures do not depend on how busy this machine is.
boot sched-ext rdinit=/opt/test/sched-ext.sh \
	-accel tcg -icount shift=3,sleep=off -kernel "$image" -initrd "$work/initramfs"
