# shellcheck shell=bash disable=SC2154 # cluster.sh sources this, and has the variables
# The node: a Debian guest with containerd and the kubelet. guest/node.sh is its other half.
software=$cache/node-software

fetch_node_software() {
	debian_root "$work/base-is-cached" python3-grpcio
	[[ -d $software ]] && return
	tests/tools/debian-fetch.sh bookworm main linux-image-cloud-amd64,containerd,runc,containernetworking-plugins "$work/software"
	mv "$work/software" "$software"
}

# usage: busybox_image FILE. It stands in for the pause image, and for a workload's.
busybox_image() {
	local buildah=(buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs) container
	container=$("${buildah[@]}" from scratch)
	"${buildah[@]}" copy --quiet "$container" "$(command -v busybox)" /sleep
	"${buildah[@]}" config --entrypoint '["/sleep", "99999"]' "$container"
	"${buildah[@]}" commit --quiet --rm "$container" "oci-archive:$1:localhost/sleep:1" >/dev/null
}

start_node() {
	local root=$work/root
	debian_root "$root" python3-grpcio
	tar --create --directory "$software" . | tar --extract --keep-directory-symlink --directory "$root"
	chroot "$root" depmod "$(ls "$root/lib/modules")"
	install -t "$root/usr/bin" "$kubernetes/kubelet"
	install -t "$root/opt/test" "$(command -v busybox)" "$work"/{kubelet.conf,pki/ca.crt} "$image_archive" \
		tests/system/cluster/{kubelet.yaml,device-plugin.py,containerd.toml,network.conflist}
	busybox_image "$root/opt/test/sleep.oci.tar"
	make_disk "$root" "node.sh boot"
	boot_disk node "$root"/boot/vmlinuz-* net.ifnames=0 -m 2048 \
		-nic "user,model=virtio-net-pci,hostfwd=tcp:$node_address:10250-:10250,hostfwd=tcp:127.0.0.1:7000-:7000" >/dev/null 2>&1 &
}

# usage: on_node COMMAND... Runs a program, or a function of guest/node.sh, in the guest.
on_node() {
	{ echo "${*@Q}; exit" >&5 && cat <&5; } 5<>/dev/tcp/127.0.0.1/7000
}

# The same, and the command gets this one's input.
on_node_interactively() {
	exec 5<>/dev/tcp/127.0.0.1/7000
	echo "${*@Q}; exit" >&5
	cat <&5 &
	cat >&5
}
