# shellcheck shell=sh
if [ -d /run/systemd/system ]; then
	systemctl stop gpu-ebpf-bridge-metrics.timer gpu-ebpf-bridge-metrics.service gpu-ebpf-bridge-metrics-file.service || true
	systemctl stop gpu-stalls.timer gpu-stalls.service gpu-stalls-metrics-file.service || true
	systemctl stop gpu-ebpf-bridge.service || true
	systemctl reset-failed gpu-ebpf-bridge.service 2>/dev/null || true
fi
systemctl --quiet --no-reload disable gpu-ebpf-bridge.service gpu-ebpf-bridge-metrics.timer gpu-stalls.timer 2>/dev/null || true
rm -rf /run/gpu-stalls
/usr/libexec/gpu-ebpf-bridge/pins purge || true
