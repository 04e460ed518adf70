# shellcheck shell=sh
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	# A daemon that an older unit started removes its pins on SIGTERM. Unless systemd holds the maps, that ends them.
	pid=$(systemctl show --value --property=MainPID gpu-ebpf-bridge.service) || true
	stored=$(systemctl show --value --property=NFileDescriptorStore gpu-ebpf-bridge.service) || true
	if [ "${pid:-0}" != 0 ] && [ "$stored" = 0 ] && ! grep -qszxE -e '--?keep-pins' "/proc/$pid/cmdline"; then
		kill -KILL "$pid" || true
	fi
	systemctl try-restart gpu-ebpf-bridge.service || true
fi
