#!/bin/bash
# The second boot of systemd.sh's guest, in which one of its two GPUs does not come back.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh

check "the guest has rebooted" fails cmp /proc/sys/kernel/random/boot_id /var/rebooted
scenario "driver gpus=1"
check "  and the unit starts" systemctl start $unit
check "  and the GPU that is gone is missing" eventually says "a1:00.0.*missing" $unit --gpu-health
check "  and the reboot has mended the other" fails says "Xid 74" $unit --gpu-health
check "--clear-faults says that it was removed on purpose" says "no longer expected" $unit --clear-faults=000f:a1:00.0
check "  and the node is fit" quietly $unit --gpu-health

check "purge works" quietly dpkg --purge $unit
check "  and leaves no pins, even with --keep-pins" is 0 pins
check "  and no files" is "" find /etc /usr /var/lib -path /var/lib/systemd -prune -o -name '*gpu?ebpf?bridge*' -print
check "  and no unit" is not-found property LoadState
check "  and no state" is "" find /run -maxdepth 1 -name "$unit*"
check "  and no daemon" is 0 property MainPID
echo finished
