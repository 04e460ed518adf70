# shellcheck shell=bash disable=SC2154,SC2086 # systemd.sh sources this, and has the variables, which hold no spaces
# What outlasts a stop of the unit. It ends with a real reboot, after which after-reboot.sh goes on.
brief() { $unit --gpu-health --format=brief; }
held_ns() { $unit --report=test.service --format=json | grep -m1 -oP '"held_ns": \K[0-9]+'; }
job="process gpu=1 pid=$$ memory=4242 sm=9"

echo 'OPTIONS=""' >/etc/default/$unit
scenario "$job"
systemctl reset-failed
systemctl restart $unit
scenario "$job" "xid gpu=0 code=64"
check "an Xid makes a GPU unfit" eventually says "^GPU 0 .*Xid 64" brief
eventually says '^[1-9]' held_ns
before=$(held_ns)
check "a stop removes the pins" is 0 eval "systemctl stop $unit; pins"
check "  and leaves a state that is root's alone" is $'700 root\n600 root' stat --format='%a %U' /var/lib/$unit{,/state}
scenario "$job"
systemctl start $unit
check "after the stop, the GPU is still unfit" eventually says "^GPU 0 .*Xid 64" brief
check "  and the totals go on" test "$(held_ns)" -ge "${before:-none}"
check "--clear-faults clears it" says "has no fault now" $unit --clear-faults=0
check "  and the GPUs are fit" quietly brief
check "  and the journal has a line" eventually says "was cleared with --clear-faults" journal

scenario "xid gpu=0 code=74"
check "another Xid comes before the reboot" eventually says "^GPU 0 .*Xid 74" brief
echo 'OPTIONS="--keep-pins"' >/etc/default/$unit
cp /proc/sys/kernel/random/boot_id /var/rebooted
sleep 1
systemctl reboot --force
sleep 600
