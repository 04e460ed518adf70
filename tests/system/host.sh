# shellcheck shell=bash disable=SC2034 # the suites use the variables
# Shared by the suites, which run as root in the checkout's root, in a mount namespace of their own.
. packaging/common.sh
. tests/system/checks.sh

built=$target/programs cache=$target/system
# Under sudo, tools would leave root's files in the user's home.
export HOME=$work/home
mkdir -p "$cache" "$HOME"
map_count=$(packaging/map-names.sh | wc -l)
deb=$dist/${name}_${version}_$debian_arch.deb rpm=$dist/$name-$version-1.$arch.rpm
tarball=$dist/$name-$version-linux-$arch.tar.gz image_archive=$dist/$name-$version-$arch.oci.tar
# For QEMU: an NVMe disk that takes 10 ms for each read.
slow_disk=(-drive "driver=null-co,read-zeroes=on,latency-ns=10000000,if=none,id=slow" -device "nvme,drive=slow,serial=slow")

# usage: kernel SUITE. Prints the path of that Debian release's cloud kernel.
kernel() {
	local file=$cache/vmlinuz-$1-$debian_arch
	if [[ ! -e $file ]]; then
		DEBIAN_ARCH=$debian_arch tests/tools/debian-fetch.sh "$1" main "linux-image-cloud-$debian_arch" "$work/kernel" >&2
		mv "$work"/kernel/boot/vmlinuz-* "$file"
	fi
	echo "$file"
}

# usage: boot NAME KERNEL_ARGUMENTS QEMU_ARGUMENT...
# The guest reports on its second serial port, and says "finished" last. Emulated, because CI has no KVM.
boot() {
	local console=ttyS0 machine=(-cpu "qemu64,-cx16" -serial "file:$cache/$1.console" -serial "file:$cache/$1.results")
	if [[ $arch == aarch64 ]]; then
		console=ttyAMA0 machine=(-machine virt -cpu cortex-a72 -serial "file:$cache/$1.console"
			-chardev "file,id=results,path=$cache/$1.results" -device "pci-serial,chardev=results")
	fi
	# Without no_timer_check, the kernel panics if a busy host delivers its first timer interrupts late.
	timeout 900 "qemu-system-$arch" "${machine[@]}" -m 1536 -nic none -display none -no-reboot \
		-append "console=$console panic=-1 quiet no_timer_check $2" "${@:3}" </dev/null || true
	tr -d '\r' <"$cache/$1.results" | sed "s/^\(ok\|FAILED\) - /&$1: /"
	grep -q '^finished' "$cache/$1.results" || tail -n 30 "$cache/$1.console"
	check "$1: the guest ran to its end (console: $cache/$1.console)" grep -q '^finished' "$cache/$1.results"
}

# usage: debian_root ROOT [PACKAGE]... A minimal Debian with systemd, those packages, and the test programs.
debian_root() {
	local packages=${*:2} archive
	archive=$cache/debian${packages:+-${packages// /-}}.tar
	if [[ ! -e $archive ]]; then
		debootstrap --variant=minbase --include="systemd,systemd-sysv,udev,dbus,kmod${packages:+,${packages// /,}}" \
			bookworm "$work/base" "$(tests/tools/debian-fetch.sh --mirror)" >"$cache/debootstrap.log"
		tar --create --file "$work/debian.tar" --directory "$work/base" --exclude='*.deb' --one-file-system .
		rm -r --one-file-system "$work/base"
		mv "$work/debian.tar" "$archive"
	fi
	mkdir -m 755 "$1"
	tar --extract --file "$archive" --directory "$1"
	copy_test_programs "$1"
}

# usage: make_disk ROOT SCRIPT. The disk runs that script from guest/, then powers off.
make_disk() {
	cat >"$1/etc/systemd/system/test.service" <<-END
		[Unit]
		Wants=dbus.service
		After=dbus.service
		SuccessAction=poweroff-immediate
		FailureAction=poweroff-immediate
		[Service]
		Type=exec
		ExecStart=/bin/sh -c '/opt/test/$2 >/dev/ttyS1 2>&1'
	END
	mke2fs -q -t ext4 -d "$1" "$work/disk" 3G >/dev/null
}

# usage: boot_disk NAME KERNEL KERNEL_ARGUMENTS [QEMU_ARGUMENT]...
boot_disk() {
	boot "$1" "root=/dev/nvme0n1 rootwait rw systemd.unit=test.service $3" -accel tcg -kernel "$2" \
		-drive "file=$work/disk,format=raw,if=none,id=disk,snapshot=on" -device nvme,drive=disk,serial=1 "${@:4}"
}

# usage: copy_libraries ROOT PROGRAM...
copy_libraries() {
	local library
	for library in $(ldd "${@:2}" 2>/dev/null | grep -oP '\s\K/\S*' | sort -u); do
		install -D "$library" "$1$library"
	done
}

# usage: copy_test_programs ROOT. They get their libraries apart, so that the bridge cannot come to rely on them.
copy_test_programs() {
	install -D -t "$1/opt/test" "$built"/{consumer,workload,*.so,*.bpf.o} tests/system/{checks.sh,guest/*}
	echo "$map_count" >"$1/opt/test/map-count"
	ldd "$built/consumer" | grep -oE '/[^ ]*/lib(bpf|elf|z|zstd)\.so[^ ]*' | xargs install -D -t "$1/opt/test/lib"
}

# Prints the path of helm, which Debian does not package.
find_helm() {
	command -v helm && return
	if [[ ! -x $cache/helm/bin/helm ]]; then
		command -v micromamba >/dev/null || { echo "cannot run: install helm, or micromamba to fetch it" >&2 && false; }
		micromamba create --yes --quiet --prefix "$cache/helm" --channel conda-forge kubernetes-helm >&2
	fi
	echo "$cache/helm/bin/helm"
}

# usage: render [HELM_ARGUMENT]...
render() {
	"$(find_helm)" template bridge "packaging/helm/$name" "$@"
}

# usage: daemon_set JQ_FILTER [HELM_ARGUMENT]... Renders the chart and filters it.
daemon_set() {
	render "${@:2}" | /usr/bin/yq -rc "$1"
}

# usage: pod JQ_FILTER [HELM_ARGUMENT]... The same for the pod's spec.
pod() {
	daemon_set ".spec.template.spec | $1" "${@:2}"
}
