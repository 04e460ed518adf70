#!/bin/bash
# gpu-stalls.timer, in its sandbox, on another user's Python job that hangs.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh
patience=180 metrics=/var/lib/prometheus/node-exporter/gpu-stalls.prom

cp simulator.so $driver/libnvidia-ml.so.1
install -d -o nobody /phases "${metrics%/*}"
scenario
quietly dpkg -i this.deb
check "the timer is off until it is enabled" fails systemctl is-active --quiet gpu-stalls.timer
systemctl start $unit

quietly systemd-run --unit=train --uid=nobody --property=StandardOutput=file:/ranks --property=PrivateTmp=yes \
	python3 /opt/test/python-job.py /phases 2 hang_on_socket
eventually is 2 eval 'wc -l </ranks'
# The service's sandbox keeps the simulator from the job's phases, so the GPUs are set as the hang leaves them.
scenario "gpu index=0 sm=100 throttle=0" "process gpu=0 pid=$(sed -n 's/^0 //p' /ranks) sm=100" \
	"gpu index=1 sm=0 throttle=0" "process gpu=1 pid=$(sed -n 's/^1 //p' /ranks) sm=0"
check "the bridge sees the job" eventually says train.service $unit --workloads

check "the timer starts" quietly systemctl enable --now gpu-stalls.timer
eventually test -e $metrics
eventually is inactive systemctl is-active gpu-stalls.service
journalctl --unit=gpu-stalls --output=cat
check "the metrics have the hang" says 'stalls_hang\{kind="unit",workload="train.service".* 1' cat $metrics
check "the journal has it, after a minute's trace" says "train.service: it seems to hang.* for 1 min" \
	journalctl --unit=gpu-stalls --output=cat
check "the report has the rank and its line" says "hang: rank 1 .*a socket to 127.0.0.1.*fetch_from_dead_server" \
	$unit --report=train.service --format=json
check "the results are root's" is $'700\n600' eval 'stat --format=%a /run/gpu-stalls /run/gpu-stalls/*'
check "the job still runs" systemctl is-active --quiet train
systemctl stop gpu-stalls.timer
check "the metrics go with the timer" eventually fails test -e $metrics
echo finished
