#!/bin/bash
# `make demo`: runs the bridge on a bpffs of its own and shows what BPF programs read from it.
# usage, as root: demo.sh BRIDGE DIRECTORY_OF_BUILT_PROGRAMS
set -euo pipefail
if [[ ${1-} != --inside ]]; then
	exec unshare --mount --propagation private "$0" --inside "$@"
fi
bridge=$2 built=$3
pins=$(mktemp -d)
finish() {
	jobs -p | xargs -r kill 2>/dev/null || true
	wait
	umount -q "$pins" || true
	rmdir "$pins"
}
trap finish EXIT
mount -t bpf bpf "$pins"

if diagnosis=$("$bridge" --check --mode=real --pin-dir="$pins"); then
	echo "== Using the real GPU"
	"$bridge" --mode=real --pin-dir="$pins" --log-level=warn &
	daemon=$! victim=
else
	echo "== Using MOCK data, because there is no usable GPU:"
	sed -n 's/^FAIL *//; T; s/ (tried .*)//; s/^/   /; p' <<<"$diagnosis"
	sleep 60 &
	victim=$!
	disown
	trap 'kill "$victim" 2>/dev/null || true; finish' EXIT
	"$bridge" --mode=mock --mock-pids="$victim" --pin-dir="$pins" --log-level=warn &
	daemon=$!
fi
until "$bridge" --health --pin-dir="$pins" >/dev/null; do
	kill -0 "$daemon"
	sleep 0.1
done

echo
echo "== What a BPF program in the kernel reads"
printf 'device %s\n' {0..15} | "$built/consumer" "$built/gadget.bpf.o" "$pins" | awk '
	NR > 1 && $1 { printf "GPU %d: %d%% busy, %d of %d MiB used, %d C, %d W\n", NR - 2, $2, $5 / 2^20, $4 / 2^20, $7, $8 / 1000 }'

echo
echo "== Live: how much GPU memory did a process hold when it died? (bpf/examples/exit_memory.bpf.c)"
coproc example { exec "$built/run" -d "$pins" ${victim:+-p "$victim"} "$built/exit_memory.bpf.o"; }
read -r -u "${example[0]}"
if [[ $victim ]]; then
	echo "\$ kill -9 $victim"
	kill -9 "$victim"
else
	echo "Waiting up to 10 s for a GPU process to end"
fi
read -r -t 10 -u "${example[0]}" report || report="None did"
echo "$report"
