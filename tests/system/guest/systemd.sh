#!/bin/bash
# An operator's life with the .deb, under real systemd, with the simulator as the driver.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh

if [[ -e /var/rebooted ]]; then exec /opt/test/after-reboot.sh; fi

check "the package installs on a machine with no GPU" quietly dpkg -i first.deb
check "  and the unit is valid" is "" systemd-analyze verify --man=no $unit.service $unit-pins.service
check "  and scores 2.0 or better" quietly systemd-analyze security --threshold=20 $unit
tail -n 1 /tmp/output
check "with no GPU, starting fails" fails systemctl start $unit
check "  and the journal says why and what to set" \
	eventually says "libnvidia-ml.so.1 not found.*--idle-if-no-gpu.*/etc/default" journal --priority=err
systemctl stop $unit
systemctl reset-failed

cp simulator.so $driver/libnvidia-ml.so.1
scenario "process gpu=1 pid=$$ memory=4242 sm=9"
check "the host is headless" fails test -e /dev/nvidiactl
check "enable --now works" quietly systemctl enable --now $unit
systemctl --quiet is-active $unit || { journal --lines=20 && exit; }
check "  and pins every map" is "$map_count" pins
check "  and the journal names the library" eventually says $'\n'"loaded $driver/libnvidia-ml.so.1: driver 570.86.15, 2 GPUs" journal
check "  and the status is one line" is "Publishing 2 of 2 GPUs, driver 570.86.15" property StatusText
check "  and it has CAP_BPF and CAP_SYSLOG alone, under seccomp" says $'CapEff:\t0000008400000000.*Seccomp:\t2' cat "/proc/$(property MainPID)/status"
check "  and reads the kernel's log" says '"kernel_log_state": 1' $unit --dump --format=json
check "  and warns of nothing" is "" journalctl --quiet --priority=warning "_PID=$(property MainPID)"

start_gadget consumer gadget
check "a gadget reads the device" eventually says "$device_1" ask "device 1"
check "  and the process" says "^[0-9]+ 4242 9 0 1 1$" ask "process $$"
check "an iterator lists gpu_device" is $'loaded\n0:40 1:41 ' consumer iterator <<<list
check "the consumer header loads, and finds the data fresh" eventually is $'loaded\n1 1' eval 'consumer kit <<<fresh'
for example in exit_memory throttled_call idle_gpu_burn; do
	check "the example $example loads" is loaded consumer $example </dev/null
done

hang_the_driver() {
	scenario "fault call=PowerUsage hang=1"
	eventually says "^0 " ask meta && scenario
}
stored=$map_count
gadget_survives "restart" systemctl restart $unit
gadget_survives "SIGKILL" systemctl kill --signal=KILL $unit
echo 'OPTIONS="--poll-interval=150ms"' >/etc/default/$unit
gadget_survives "an upgrade" dpkg -i next.deb
check "  and edited options survive it" says "every 150ms" journal
gadget_survives "a hung driver" hang_the_driver
check "  because of the watchdog" says "Watchdog timeout" journal

check "reload works" systemctl reload $unit
check "  and starts NVML again" eventually says $'resuming\nloaded' journal --identifier=$unit
systemctl kill --signal=USR1 $unit
check "SIGUSR1 releases the GPUs" eventually says ^Released property StatusText
systemctl kill --signal=USR2 $unit
check "SIGUSR2 resumes" eventually says "^1 " ask meta

# shellcheck source=tests/system/guest/cgroups.sh
. cgroups.sh

check "stop leaves no pins" is 0 eval "systemctl stop $unit; pins"
check "  and an empty store" is 0 property NFileDescriptorStore
cgroup_checks_from_a_container

if [[ $(uname -r) == 5.10.* ]]; then
	check "a low memlock limit is named" says "memlock limit of 64 KiB is too low.*LimitMEMLOCK" \
		setpriv --bounding-set=-sys_resource prlimit --memlock=65536 $unit --mode=mock --pin-dir=/sys/fs/bpf/new
	check "  and leaves nothing" fails test -e /sys/fs/bpf/new
fi

echo 'OPTIONS="--poll-interval=100"' >/etc/default/$unit
systemctl reset-failed
check "a mistake in OPTIONS fails the unit for good" is failed eval "systemctl start $unit 2>/dev/null; property SubState"

# As a Windows editor would save it.
printf 'OPTIONS="--idle-if-no-gpu --keep-pins"\r\n' >/etc/default/$unit
scenario "fault call=Init code=9"
rm /dev/nvidia*
check "with --idle-if-no-gpu it starts without a driver" systemctl start $unit
check "  and says that it waits" says "^Waiting.*driver not loaded" property StatusText
scenario
mknod /dev/nvidiactl c 195 255
check "  and reaches a driver that loads later" eventually says ^Publishing property StatusText

# shellcheck source=tests/system/guest/stop-and-reboot.sh
. stop-and-reboot.sh
