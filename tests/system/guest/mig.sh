# shellcheck shell=bash disable=SC2154,SC2086 # hosts.sh sources this, and has the variables, which hold no spaces
# MIG's capability node. Files mounted over /proc stand for the kernel module.
node=/dev/nvidia-caps/nvidia-cap2

systemctl stop $unit
cat /proc/devices >/run/devices
mount --bind /run/devices /proc/devices
mount -t tmpfs none /proc/driver

# usage: load_module MAJOR
load_module() {
	local devices
	mkdir -p /proc/driver/nvidia/capabilities/mig
	printf 'DeviceFile%s\n' "Minor: 2" "Mode: 292" "Modify: 1" >/proc/driver/nvidia/capabilities/mig/monitor
	devices=$(sed "/nvidia-caps/d; /^Character devices/a $1 nvidia-caps" /run/devices)
	echo "$devices" >/run/devices
}
# No module serves the node, so "no such device" shows that the service's device list let it through.
open_as_service() { (echo $BASHPID >"/sys/fs/cgroup$(property ControlGroup)/cgroup.procs" && : <$node); }

# The module appears while the unit's first step is inside NVML, as on a headless host.
rm /dev/nvidia*
scenario "fault call=GetCount delay_ms=3000"
{ eventually test -e /dev/nvidiactl && load_module 240 && scenario; } &
check "the service starts, and NVML loads the module" systemctl start $unit
check "  and MIG's capability node is made" is "f0:2 444" stat --format='%t:%T %a' $node
check "  and the service may open it" says "No such device" open_as_service

load_module 241
check "a restart works after the module has got another number" systemctl restart $unit
check "  and the node is made again, though nvidia0 exists" is "f1:2 444" stat --format='%t:%T %a' $node
check "  and the service may open it" says "No such device" open_as_service
rm $node && mknod $node c 242 2
check "  but no node of another driver" says "not permitted" open_as_service
