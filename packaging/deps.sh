#!/bin/bash
# usage: deps.sh build|examples|test|portable|packages|container|glibc-ARCH|system|monitoring|recipes|lint...
# Installs whatever those jobs need and this machine lacks, with apt or dnf, through sudo unless run as root.
set -euo pipefail

# job, a command or file that shows the package is there, its Debian name, its Fedora name (- if it has none)
table="
build     cc                           build-essential        gcc
build     make                         make                   make
build     clang                        clang                  clang
build     pkg-config                   pkg-config             pkgconf-pkg-config
build     /usr/include/libelf.h        libelf-dev             elfutils-libelf-devel
build     /usr/include/zlib.h          zlib1g-dev             zlib-devel
examples  /usr/include/bpf/libbpf.h    libbpf-dev             libbpf-devel
examples  unshare                      util-linux             util-linux
examples  python3                      python3                python3
test      python:pip                   python3-pip            python3-pip
test      bpftool                      bpftool                bpftool
test      bpftrace                     bpftrace               bpftrace
test      strace                       strace                 strace
test      pkill                        procps                 procps-ng
test      tmux                         tmux                   tmux
test      zsh                          zsh                    zsh
test      nm                           binutils               binutils
test      /usr/include/libdrm/i915_drm.h libdrm-dev           libdrm-devel
portable  python:ensurepip             python3-venv           python3
packages  dpkg-deb                     dpkg                   dpkg
packages  rpmbuild                     rpm                    rpm-build
container buildah                      buildah                buildah
container readelf                      binutils               binutils
glibc-aarch64 /usr/aarch64-linux-gnu/lib/libc.so.6 libc6-arm64-cross -
glibc-x86_64  /usr/x86_64-linux-gnu/lib/libc.so.6  libc6-amd64-cross -
system    podman                       podman                 podman
system    crun                         crun                   crun
system    qemu-system-x86_64           qemu-system-x86        qemu-system-x86
system    qemu-system-aarch64          qemu-system-arm        qemu-system-aarch64
system    debootstrap                  debootstrap            debootstrap
system    /usr/share/keyrings/debian-archive-keyring.gpg debian-archive-keyring debian-keyring
system    mke2fs                       e2fsprogs              e2fsprogs
system    cpio                         cpio                   cpio
system    busybox                      busybox-static         busybox
system    lintian                      lintian                -
system    rpmlint                      rpmlint                rpmlint
system    dnf                          dnf                    dnf
system    jq                           jq                     jq
system    ip                           iproute2               iproute
system    /usr/bin/yq                  yq                     -
monitoring ip                          iproute2               iproute
recipes   /usr/share/doc/python3-bpfcc python3-bpfcc          -
recipes   /usr/share/doc/linux-headers-amd64 linux-headers-amd64 -
lint      shellcheck                   shellcheck             ShellCheck
"

PATH=$PATH:/usr/sbin:/sbin
present() {
	case $1 in
	/*) [[ -e $1 ]] ;;
	python:*) python3 -c "import ${1#python:}" 2>/dev/null ;;
	*) command -v "$1" >/dev/null ;;
	esac
}

missing=()
while read -r job probe debian fedora; do
	if [[ $job && " $* " == *" $job "* ]] && ! present "$probe"; then
		if present apt-get; then missing+=("$debian"); else missing+=("$fedora"); fi
		# Ubuntu has bpftool among the tools for each kernel.
		if [[ $probe == bpftool ]] && grep -qs '^ID=ubuntu' /etc/os-release; then missing[-1]=linux-tools-$(uname -r); fi
	fi
done <<<"$table"

if ((${#missing[@]})); then
	echo "Installing ${missing[*]}"
	root=(env)
	((EUID == 0)) || root=(sudo env)
	if present apt-get; then
		# One unreachable third-party source must not stop the install.
		"${root[@]}" apt-get update -qq || true
		"${root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
	elif present dnf && [[ " ${missing[*]} " != *" - "* ]]; then
		"${root[@]}" dnf install -y "${missing[@]}"
	else
		echo "$0: cannot install them here; see the table in this script, or use Debian" >&2
		exit 1
	fi
fi

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$(dirname "$0")/../Cargo.toml")
if ! { echo "$oldest" && { cargo --version 2>/dev/null || echo none 0; } | cut -d' ' -f2; } | sort -VC; then
	echo "$0: Rust $oldest or later is needed, which is newer than most distributions'; install it with rustup" >&2
	exit 1
fi
