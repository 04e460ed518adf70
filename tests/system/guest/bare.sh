# shellcheck shell=bash
# Shared by the guests whose script is PID 1.
export PATH=/bin:/usr/bin
/bin/busybox --install /bin
mkdir -p /proc /sys /dev /driver
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t bpf bpf /sys/fs/bpf
# On arm64 the console is a port of another kind.
if [[ $(uname -m) == aarch64 ]]; then exec >/dev/ttyS0 2>&1; else exec >/dev/ttyS1 2>&1; fi
cd /opt/test || exit
# shellcheck source=tests/system/checks.sh
. checks.sh

cp simulator.so /driver/libnvidia-ml.so.1
