# shellcheck shell=sh
if [ -d /run/systemd/system ]; then
	systemctl stop gpu-ebpf-bridge.service || true
	systemctl reset-failed gpu-ebpf-bridge.service 2>/dev/null || true
fi
systemctl --quiet --no-reload disable gpu-ebpf-bridge.service 2>/dev/null || true

# A crash or --keep-pins leaves pins behind. They stay only if another bridge, say in a container, is feeding them.
pins=$(cat /etc/default/gpu-ebpf-bridge /etc/sysconfig/gpu-ebpf-bridge 2>/dev/null |
	sed -n 's|^ *OPTIONS *=.*-pin-dir[= ]\([^"'\''[:space:]]*\).*|\1|p' | tail -n 1)
pins=${pins:-/sys/fs/bpf}
if ! gpu-ebpf-bridge --health --pin-dir="$pins" >/dev/null 2>&1; then
	maps="@MAPS@"
	for map in $maps; do
		rm -f "$pins/$map" || true
	done
fi
