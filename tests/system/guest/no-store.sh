# shellcheck shell=bash disable=SC2154,SC2086 # hosts.sh sources this, and has the variables, which hold no spaces
# Life without a descriptor store, in which only the pins carry the maps. It needs the service and a gadget running.

gadget_survives "restart without a store" systemctl restart $unit
gadget_survives "SIGKILL without a store" systemctl kill --signal=KILL $unit
gadget_survives "an upgrade without a store" dpkg -i this.deb

# systemd 239 passes over the three capabilities that it has no name for.
sed -E 's/CAP_(BPF|PERFMON|CHECKPOINT_RESTORE)/&_UNKNOWN/g' "/lib/systemd/system/$unit.service" >"/run/systemd/system/$unit.service"
systemctl daemon-reload
gadget_survives "a systemd that does not know CAP_BPF restarts it" systemctl restart $unit
check "  with only those that it does not know added" says $'CapEff:\t000001c400000000' cat "/proc/$(property MainPID)/status"
rm "/run/systemd/system/$unit.service"
systemctl daemon-reload
check "stop without a store leaves no pins" is 0 eval "systemctl stop $unit; pins"

start_with() { echo "OPTIONS=\"$1\"" >"$defaults" && systemctl reset-failed && systemctl restart $unit; }
start_with ""
scenario "fault call=Init code=18"
check "a restart onto a broken driver fails" fails systemctl restart $unit
check "  and keeps the pins for the next try" is "$map_count" pins
systemctl stop $unit
check "  until it is stopped" eventually is 0 pins
scenario

start_with ""
start_with "--pin-dir /sys/fs/bpf/moved"
check "a new --pin-dir leaves no pins in the old one" is "/sys/fs/bpf/moved/gpu_meta" find /sys/fs/bpf -name gpu_meta
check "  nor, after a stop, in the new one" is 0 eval "systemctl stop $unit; pins"

# usage: pins_after_stop. Waits for both units that could remove them.
pins_after_stop() { systemctl stop $unit && eventually is inactive systemctl is-active $unit-pins && pins; }
start_with --keep-pins
check "stop keeps the pins with --keep-pins" is "$map_count" pins_after_stop
printf '[Service]\nExecStart=\nExecStart=/usr/bin/%s --mode=real --keep-pins\n' $unit >"$drop_ins/command.conf"
systemctl daemon-reload
start_with ""
check "  also if that is in a drop-in's ExecStart" is "$map_count" pins_after_stop
rm "$drop_ins/command.conf"
systemctl daemon-reload
check "a start that fails" fails start_with --poll-interval=100
check "  leaves the pins that it found" is "$map_count" pins_after_stop
