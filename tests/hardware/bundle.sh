#!/bin/bash
# usage: bundle.sh FOLDER DIRECTORY-OF-nvml-names.h
# Builds the folder that tests a real GPU. docs/real-gpu.md describes it.
. packaging/common.sh
bundle=$1
limit_mb=20

portable_cargo_build --example gpu-report
portable_cc() {
	"$zig/bin/python" -m ziglang cc -target "$arch-linux-gnu.2.28" -O2 -s -Wall -Werror "$@" -ldl
}
portable_cc tests/hardware/programs/cuda-load.c -pthread -o "$work/cuda-load"
portable_cc tests/hardware/programs/nvml-timer.c -I"$2" -shared -fPIC -o "$work/nvml-timer.so"

rm -rf "$bundle"
install -D -t "$bundle" "$binary" "$stalls" "${binary%/*}/examples/gpu-report" "$work/cuda-load" "$work/nvml-timer.so"
install -m 644 -t "$bundle" docs/real-gpu.md LICENSE-APACHE LICENSE-MIT

bytes=$(du -sb "$bundle" | cut -f1)
if ((bytes >= limit_mb * 1000000)); then
	echo "$0: $bundle has $bytes bytes, and must stay under $limit_mb MB" >&2
	exit 1
fi
echo "Copy $bundle ($((bytes / 1000)) kB) to the GPU machine, and run gpu-report in it."
