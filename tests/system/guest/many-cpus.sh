#!/bin/bash
# PID 1 of the 48-CPU guest. The shim moves the daemon to another CPU at every wake-up, as a busy scheduler would.
# shellcheck source=tests/system/guest/bare.sh
. /opt/test/bare.sh

{
	echo "driver pcie_ms=0 sample_ms=10"
	printf 'process pid=%s sm=50\n' {1000..1063}
} >/driver/scenario

# usage: watch_for_losses PIN_DIR STARTS SNAPSHOTS [VARIABLE=VALUE]
# Sets "missed" to how often a BPF program missed a live PID, and "restored" to how many the daemon found gone.
watch_for_losses() {
	mkdir -p "$1"
	start_gadget exec env LD_LIBRARY_PATH=lib ./consumer gadget.bpf.o "$1"
	missed=0 restored=0 looks=0
	local start snapshots stamp now writer lost
	for ((start = 0; start < $2; start++)); do
		env LD_PRELOAD=./shim.so SHIM_WANDER=1 "${@:4}" gpu-ebpf-bridge --mode=real --poll-interval=250ms --keep-pins \
			--log-level=error --nvml-library-path=/driver/libnvidia-ml.so.1 --pin-dir="$1" &
		for ((snapshots = 0; snapshots < $3; )); do
			echo meta >&4 && read -r -u 3 _ _ _ now writer _
			[[ $writer == "$!" ]] || continue
			[[ $now == "$stamp" ]] || stamp=$now snapshots=$((snapshots + 1))
			echo "missing 1000 64" >&4 && read -r -u 3 lost
			missed=$((missed + lost)) looks=$((looks + 1))
			read -r -t 0.05 -u 3
		done
		restored=$((restored + $(gpu-ebpf-bridge --dump --format=json --pin-dir="$1" | sed -n 's/.*"restored_entries": \([0-9]*\).*/\1/p')))
		kill $! && wait $!
	done
	# shellcheck disable=SC2154 # coproc sets it
	kill "$gadget_PID" && wait
	echo "  $looks looks at 64 PIDs: $missed missed; $restored entries restored"
}

check "Linux 6.1 with 48 CPUs" says '^6\.1\..* 0-47$' echo "$(uname -r) $(cat /sys/devices/system/cpu/online)"
watch_for_losses /sys/fs/bpf/bound 2 50
check "no live PID is lost, across a restart too" test "$missed $restored" = "0 0"
watch_for_losses /sys/fs/bpf/control 2 50 SHIM_NO_AFFINITY=1
check "control: without sched_setaffinity, live PIDs are lost" test "$restored" -gt 0
watch_for_losses /sys/fs/bpf/control 1 30
check "a daemon that adopts those maps misses less than 1% of look-ups" test $((missed * 100)) -lt $((looks * 64))
echo finished
poweroff -f
