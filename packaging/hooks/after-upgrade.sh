# shellcheck shell=sh
# The maps survive this restart in systemd's file descriptor store.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart gpu-ebpf-bridge.service || true
fi
