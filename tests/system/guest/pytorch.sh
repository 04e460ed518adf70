#!/bin/bash
# gpu-stalls on a real PyTorch DataLoader.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh
# shellcheck source=tests/system/guest/stall-checks.sh
. stall-checks.sh
patience=300

quietly dpkg -i this.deb
install -D simulator.so /driver/libnvidia-ml.so.1
: >/driver/scenario
$unit --mode=real --log-level=error --nvml-library-path=/driver/libnvidia-ml.so.1 &
echo transform >/mode
start_job 1000 python3 pytorch-job.py /driver/job /mode /dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_slow

check "a slow transform is found" finds cpu 15
echo storage >/mode
sleep 5
check "slow storage is found" finds disk 15
echo transform >/mode
limit_cpu "40000 100000"
sleep 5
check "a CPU limit is found" finds cpu-quota 25
echo finished
