#!/bin/bash
# The service, in its sandbox, on real DRM devices. They pass for AMD's and Intel's by a file mounted over their uevent.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh
drop_ins=/etc/systemd/system/$unit.service.d

dump() { gpu-ebpf-bridge --dump --format=json | tr -d ' \n'; }
log() { journal _SYSTEMD_INVOCATION_ID="$(property InvocationID)"; }
is_published() { says "\"pid\":$1[,}]" dump; }
nodes_held() { find "/proc/$(property MainPID)/fd" -lname '/dev/dri/*' | wc -l; }

# usage: restart_with OPTIONS [DROP-IN]...
restart_with() {
	local name
	echo "OPTIONS=$1" >/etc/default/$unit
	for name in "${@:2}"; do ln -s "/usr/share/$unit/$name.conf" "$drop_ins"; done
	systemctl daemon-reload && systemctl restart $unit && eventually says "reading .* in Linux" log
}

# usage: disguise CARD DRIVER ADDRESS ID
disguise() {
	printf '%s\n' "DRIVER=$2" "PCI_SLOT_NAME=$3" "PCI_ID=$4" >"/run/$1.uevent"
	mount --bind "/run/$1.uevent" "/sys/class/drm/$1/device/uevent"
}

# usage: hold NODE. Starts another user's process that has it open, and sets $holder.
hold() {
	setpriv --reuid=65534 sleep 1000 5<"$1" &
	holder=$!
}

quietly dpkg --install first.deb
mkdir -p "$drop_ins"
check "virtio-gpu and vgem are there" is "card0 card1 renderD128 renderD129" eval 'ls /dev/dri | grep -v by-path | xargs'
check "cards of other drivers are passed over" says "has no AMD or Intel GPU" gpu-ebpf-bridge --vendors=all --check

disguise card0 amdgpu 0000:0b:00.0 1002:74A1
disguise card1 xe 0000:0a:00.0 8086:E20B
# KFD is made up, with this script as a ROCm process.
kfd=/run/class/kfd/kfd
mkdir -p $kfd/topology/nodes/1 $kfd/proc/$$
cp -a /sys/class/drm /run/class
printf '%s\n' "simd_count 8" "location_id $((0xb00))" >$kfd/topology/nodes/1/properties
echo 77 >$kfd/topology/nodes/1/gpu_id
echo 123456789 >$kfd/proc/$$/vram_77
mount --bind /run/class /sys/class

check "the service starts with --drm-clients in its usual sandbox" restart_with --drm-clients
check "  and says what the sandbox keeps from it" eventually says "lacks CAP_SYS_PTRACE" log

check "it starts without any flag" restart_with ""
check "  and has both cards, in PCI order, with their render nodes" \
	says '"minor":129.*"0000:0a:00.0".*"minor":128.*"0000:0b:00.0"|"0000:0a:00.0".*"minor":129.*"0000:0b:00.0".*"minor":128' dump
check "  and lacks nothing" fails eval 'log | grep -E "render node|uevents"'
check "  and has no capability but CAP_BPF and CAP_SYSLOG" says "CapEff:.0000008400000000" cat "/proc/$(property MainPID)/status"
check "  and publishes the ROCm process" says '"used_gpu_memory":123456789' dump

hold /dev/dri/renderD128
early=$holder
check "it starts with the drop-in for clients" restart_with --drm-clients drm-clients
check "  and has no warning" fails eval 'log | grep WARN'
check "  and finds another user's client" eventually is_published "$early"
mknod /dev/own-node c 226 1
hold /dev/own-node
check "  and a new one that came through a node of its own" eventually is_published "$holder"
kill "$early" "$holder"
check "  and drops them when they end" eventually fails eval "is_published $early || is_published $holder"

systemctl kill --signal=SIGUSR1 $unit
check "once released, it does not keep a driver from being unloaded" eventually rmmod vgem
check "  and holds no node" is 0 nodes_held
systemctl kill --signal=SIGUSR2 $unit
check "  and resumes with the card that is left" eventually says '"n_devices":1[,}]' dump
echo finished
