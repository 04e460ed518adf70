#!/bin/bash
# `make demo`: runs the bridge on a bpffs of its own, and shows what BPF programs and operators learn from it.
# usage, as root: demo.sh BRIDGE DIRECTORY_OF_BUILT_PROGRAMS
set -euo pipefail
if [[ ${1-} != --inside ]]; then
	exec unshare --mount --propagation private "$0" --inside "$@"
fi
binary=$2 built=$3 examples=$(dirname "$0")
scratch=$(mktemp -d) trainer='' launcher=
pins=$scratch/pins
finish() {
	[[ -z $trainer ]] || kill "$trainer" 2>/dev/null || true
	[[ -z $launcher ]] || kill -- -"$launcher" 2>/dev/null || true
	jobs -p | xargs -r kill 2>/dev/null || true
	wait
	umount -q "$pins" || true
	rm -r "$scratch"
}
trap finish EXIT
mkdir "$pins"
mount -t bpf bpf "$pins"

bridge() {
	"$binary" --pin-dir="$pins" "$@"
}

# usage: start_daemon FLAG...
start_daemon() {
	"$binary" --pin-dir="$pins" "$@" 2>"$scratch/log" &
	daemon=$!
	until bridge --health &>/dev/null; do
		kill -0 "$daemon" 2>/dev/null || { cat "$scratch/log" >&2 && false; }
		sleep 0.1
	done
}

show_gpus() {
	printf 'device %s\n' {0..15} | "$built/consumer" "$built/gadget.bpf.o" "$pins" | awk '
		NR > 1 && $1 { printf "GPU %d: %d%% busy, %d of %d MiB used, %d C, %d W\n", NR - 2, $2, $5 / 2^20, $4 / 2^20, $7, $8 / 1000 }'
}

# usage: first_report EXAMPLE [COMMAND]... Attaches it to the trainer, runs the command, and prints what it finds first.
first_report() {
	local report
	exec 3< <(exec "$built/run" -d "$pins" -p "$trainer" "$built/$1.bpf.o")
	read -r -u 3
	"${@:2}"
	read -r -t 10 -u 3 report || report="It found nothing. In a container, it needs the host's PID and cgroup namespaces."
	kill $!
	echo "$report"
}

if diagnosis=$(bridge --check --mode=real); then
	echo "== What a BPF program in the kernel reads of your GPUs"
	start_daemon --mode=real
	show_gpus
	kill "$daemon"
	wait "$daemon"
else
	echo "== There is no usable GPU here:"
	sed -n 's/^FAIL *//; T; s/ (tried .*)//; s/^/   /; p' <<<"$diagnosis"
fi

echo
echo "== A story, on MOCK GPUs (bpf/examples/scenarios/demo.toml). A job starts, and a BPF program reads:"
ln -s "$BASH" "$scratch/trainer"
"$scratch/trainer" -c 'while ((SECONDS < 60)); do :; done' &
trainer=$!
disown
start_daemon --mock-scenario="$examples/scenarios/demo.toml" --mock-pids="$trainer"
show_gpus

echo
echo "== The job starves its GPU, and idle_gpu_burn.bpf.c finds the thread:"
first_report idle_gpu_burn

echo
echo "== The GPU fails, and gpu-ebpf-bridge --gpu-health says what to do:"
while ((SECONDS < 60)) && bridge --gpu-health &>/dev/null; do sleep 0.1; done
bridge --gpu-health 2>/dev/null || true

echo
echo "== The job is killed, and exit_memory.bpf.c sees what it held:"
first_report exit_memory kill -9 "$trainer"
trainer=

echo
echo "== Afterwards, gpu-ebpf-bridge --events explains it:"
exec 3< <(exec timeout 10 "$binary" --pin-dir="$pins" --events 2>/dev/null)
sed -n '/"event": *"\(xid\|health\)"/p; /"event": *"process_exit"/{p;q}' <&3
kill $! 2>/dev/null || true
kill "$daemon"
wait "$daemon"

echo
echo "== A Python job with four ranks is slow. Its GPUs are MOCK, its processes are real, and gpu-stalls finds the line:"
exec 3< <(exec setsid python3 "$examples/straggler.py" 2>/dev/null)
launcher=$!
read -r -u 3 ranks
start_daemon --mock-scenario="$examples/scenarios/straggler.toml" --mock-pids="$ranks"
sleep 1
"${binary%/*}/gpu-stalls" --pin-dir="$pins" --pid=$launcher --duration=3s 2>&1 || true
