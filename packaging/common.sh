# shellcheck shell=bash disable=SC2034 # the scripts that source this use the variables
# Shared by the packaging scripts, which run in the checkout's root.
set -euo pipefail
umask 022

name=gpu-ebpf-bridge
summary="GPU state in pinned BPF maps"
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
case ${PACKAGE_ARCH:-$(uname -m)} in
x86_64 | amd64) arch=x86_64 debian_arch=amd64 ;;
aarch64 | arm64) arch=aarch64 debian_arch=arm64 ;;
*)
	echo "$0: cannot package for ${PACKAGE_ARCH:-$(uname -m)}; use x86_64 or aarch64, or 'make install'" >&2
	exit 2
	;;
esac
target=${CARGO_TARGET_DIR:-$PWD/target}
zig=$target/zig
binary=$target/$arch-unknown-linux-gnu/release/$name
stalls=${binary%/*}/gpu-stalls
# The project has no mailbox. Whoever distributes packages names their own.
maintainer=${MAINTAINER:-"$name maintainers <$name@packages.example.org>"}
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# What is for another architecture lies apart, so that dist/*.deb is what this machine can install.
dist=dist
[[ $arch == "$(uname -m)" ]] || dist=dist/$arch
mkdir -p "$dist"

# usage: stage DIRECTORY [VARIABLE=VALUE]...
# Every package takes its files from the Makefile's one install list.
stage() {
	make -s install BINARY="$binary" DESTDIR="$1" "${@:2}"
}

# usage: portable_cargo_build ARGUMENT...
# Links against glibc 2.28, whatever this machine has, with the tools that portable-binary.sh sets up.
portable_cargo_build() {
	PATH=$zig/bin:$PATH LIBBPF_SYS_EXTRA_CFLAGS=-I$zig/libraries RUSTFLAGS=-L$zig/libraries \
		cargo zigbuild --release --locked --target "$arch-unknown-linux-gnu.2.28" "$@"
}
