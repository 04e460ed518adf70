# shellcheck shell=bash disable=SC2154,SC2086 # workloads.sh sources this, and has the variables, which hold no spaces
# The real /dev/kmsg, from inside the unit's sandbox. It needs the service running, and PID 20001 in the pod.
insmod say.ko
kernel_says() { echo "$1" >/sys/module/say/parameters/line; }
# usage: xids JQ_FILTER
xids() { $unit --events --follow=false | jq -rc "select(.event == \"xid\") | $1" | xargs; }
brief() { $unit --gpu-health --format=brief; }
gpu_0="NVRM: Xid (PCI:000f:a0:00):" fault="119, pid=1, name=systemd, Timeout after 6s of waiting for RPC response from GPU0 GSP!"

echo "$gpu_0 $fault" >/dev/kmsg
echo "<0>$gpu_0 $fault" >/dev/kmsg
kernel_says "audit: comm=\"$gpu_0 $fault\""
kernel_says "x"$'\n'"4,1,1,-;$gpu_0 $fault"
kernel_says "$gpu_0 31, pid=20001, name=workload, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS"
check "an Xid in the kernel's log names its culprit" eventually is "31 20001 workload" xids '.xid, .pid, .comm'
check "  and the forgeries before it faulted nothing" quietly brief
check "  and the pod is blamed" is 1 figure vision/trainer-0 .caused_xid_count
check "  in the journal too" says "Xid 31.*vision/trainer-0" journal

kernel_says "$gpu_0 $fault"
check "a fault that only the kernel reports makes the GPU unfit" eventually says "^GPU 0 .*Xid 119" brief
systemctl restart $unit
check "  also after a restart" says "^GPU 0 .*Xid 119" brief
kernel_says "$gpu_0 13, Graphics Exception: ESR 0x404000=0x80000002"
check "  which counts no line again" eventually is "31 119 13" xids .xid
