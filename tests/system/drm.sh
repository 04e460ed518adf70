#!/bin/bash
# Boots Debian with a real kernel's DRM devices, virtio-gpu and vgem, and runs guest/drm.sh in it.
. tests/system/host.sh

# The cloud kernel has no DRM, and the generic one has even its disk drivers as modules.
generic=$cache/generic-bookworm

# usage: keep_module NAME. Numbers it after those that it depends on.
keep_module() {
	local file needed
	compgen -G "$work/generic/*-$1.ko" >/dev/null && return
	file=$(find "$work/kernel" -name "${1//[-_]/[-_]}.ko")
	for needed in $(grep -aoP '\bdepends=\K[\w,-]*' "$file" | tr ,- ' _'); do
		keep_module "$needed"
	done
	cp "$file" "$work/generic/$((100 + $(find "$work/generic" -type f | wc -l)))-$1.ko"
}

if [[ ! -e $generic ]]; then
	tests/tools/debian-fetch.sh bookworm main linux-image-amd64 "$work/kernel"
	mkdir "$work/generic"
	for module in crc32c_generic crct10dif_generic crc64_rocksoft_generic nvme ext4 virtio_pci virtio_gpu vgem; do
		keep_module $module
	done
	mv "$work"/kernel/boot/vmlinuz-* "$work/generic/vmlinuz"
	mv "$work/generic" "$generic"
fi

install -D -t "$work/initrd" "$(command -v busybox)" "$generic"/*.ko
install /dev/stdin "$work/initrd/init" <<'END'
#!/busybox sh
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs dev /dev
for module in /*.ko; do /busybox insmod $module; done
until /busybox mount -t ext4 /dev/nvme0n1 /root; do /busybox sleep 1; done
exec /busybox switch_root /root /sbin/init
END
(cd "$work/initrd" && find . | cpio --quiet --create --format=newc >"$work/initrd.cpio")

root=$work/root
debian_root "$root"
cp "$deb" "$root/opt/test/first.deb"
make_disk "$root" drm.sh
boot_disk drm "$generic/vmlinuz" "" -initrd "$work/initrd.cpio" -vga none -device virtio-gpu-pci
