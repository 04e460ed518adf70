#!/bin/bash
# Builds the binaries that packages ship.
. packaging/common.sh

if [[ ! -x $zig/bin/cargo-zigbuild ]]; then
	python3 -m venv "$zig"
	"$zig/bin/pip" install --quiet cargo-zigbuild==0.22.1 ziglang==0.14.1
fi

triple=$arch-unknown-linux-gnu
if [[ ! -d $(rustc --print target-libdir --target "$triple") ]]; then
	if command -v micromamba >/dev/null; then
		# A standard library fits only its own compiler, so both come from conda-forge.
		oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
		rust=$target/rust-$oldest-$arch
		[[ -d $rust/lib/rustlib/$triple ]] ||
			micromamba create --yes --quiet --prefix "$rust" --channel conda-forge "rust=$oldest" "rust-std-$triple=$oldest"
		PATH=$rust/bin:$PATH
	elif ! rustup target add "$triple"; then
		echo "$0: Rust has no standard library for $triple; install it, or set PACKAGE_ARCH=$(uname -m)" >&2
		exit 1
	fi
fi

# libbpf compiles against libelf and zlib, though none of their code is used. They get a folder of their own, because
# with /usr/include zig would also see this machine's glibc.
libraries=$zig/libraries
mkdir -p "$libraries"
cp -pu /usr/include/{libelf.h,gelf.h,zlib*.h,zconf*.h} "$libraries"
# Empty linker scripts: the link fails if any of that code comes to be needed. RUSTFLAGS keeps them from build.rs.
for library in elf z; do
	echo "/* empty */" >"$libraries/lib$library.so"
done

portable_cargo_build --bins
