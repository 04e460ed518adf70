# shellcheck shell=bash disable=SC2034 # the scripts that source this use the variables
# Shared by the guests that run the service under systemd.
cd /opt/test || exit
# shellcheck source=tests/system/checks.sh
. checks.sh
# Gives the serial port time to drain.
trap 'sleep 1' EXIT
unit=gpu-ebpf-bridge driver=/usr/lib/x86_64-linux-gnu map_count=$(<map-count)

quietly() { "$@" >/tmp/output 2>&1 || { cat /tmp/output && false; }; }
property() { systemctl show --value --property="$1" $unit; }
journal() { journalctl --unit=$unit --output=cat "$@"; }
consumer() { LD_LIBRARY_PATH=/opt/test/lib /opt/test/consumer "/opt/test/$1.bpf.o" /sys/fs/bpf; }
# Lines for every scenario.
always=()
# This driver, like NVIDIA's, needs its device nodes and makes them if it may.
scenario() { printf '%s\n' "driver gpus=2 nodes=1" "${always[@]}" "$@" >$driver/draft && mv $driver/draft $driver/scenario; }

# How many maps systemd should hold.
stored=0
# usage: gadget_survives DESCRIPTION COMMAND...
gadget_survives() {
	local before value=$((++round))
	before=$(property MainPID)
	check "$1" quietly "${@:2}"
	patience=120 eventually eval "[[ \$(property MainPID) != @(0|$before) && \$(property SubState) == running ]]"
	scenario "gpu sm=$value"
	check "  and the same gadget gets fresh data from a new daemon" eventually says "^1 1 2 [0-9]+ $(property MainPID) .* $value 20 " \
		eval 'ask meta; ask "device 0"'
	check "  and the store holds $stored maps" is "$stored" property NFileDescriptorStore
}
