#!/bin/bash
# The shipped hooks under real Slurm, on a node with four simulated GPUs.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh
hooks=/usr/libexec/$unit patience=90
# Slurm's name for the node is not its host name.
node=gpu01 host=guest

hostname $host
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
./busybox ip address add 127.0.0.2/8 dev lo
echo "127.0.0.1 localhost $host" >/etc/hosts
cat - hooks.conf >/etc/slurm/slurm.conf <<-END
	ClusterName=test
	SlurmctldHost=$host(127.0.0.1)
	SlurmUser=slurm
	StateSaveLocation=/var/lib/slurm/slurmctld
	SlurmdSpoolDir=/var/lib/slurm/slurmd
	SlurmctldPidFile=/run/slurmctld.pid
	SlurmdPidFile=/run/slurmd.pid
	CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
	MessageTimeout=60
	ProctrackType=proctrack/cgroup
	TaskPlugin=task/cgroup
	SelectType=select/cons_tres
	GresTypes=gpu
	NodeName=$node NodeHostname=$host NodeAddr=127.0.0.1 Gres=gpu:4
	PartitionName=gpus Nodes=$node Default=yes
END
sed -i 's/^HealthCheckInterval=.*/HealthCheckInterval=5/' /etc/slurm/slurm.conf
for minor in 0 1 2 3; do mknod /dev/nvidia$minor c 195 $minor; done
echo "Name=gpu File=/dev/nvidia[0-3]" >/etc/slurm/gres.conf
echo "ConstrainDevices=yes" >/etc/slurm/cgroup.conf

# usage: settings LINE... As Notepad would save them. The hooks find the maps only if they read OPTIONS.
settings() {
	printf '%s\r\n' $'\xef\xbb\xbfOPTIONS="--pin-dir=/sys/fs/bpf/gpu --poll-interval=500ms"' "$@" >/etc/default/$unit
}
state() { sinfo --noheader --nodes=$node --format='%T: %E'; }
health_check() { env -i SLURMD_NODENAME=$node $hooks/slurm-health-check; }
# usage: verdict_is STATUS
verdict_is() {
	$unit --pin-dir=/sys/fs/bpf/gpu --gpu-health --format=brief
	(($? == $1))
}
# usage: stays STATE. The check is run by hand, so that it is known to have run.
stays() { health_check && is "$1" state; }

cp simulator.so $driver/libnvidia-ml.so.1
always=("driver gpus=4" "gpu sm=0 throttle=0 energy_since_ms=1")
scenario
check "the package installs" quietly dpkg -i this.deb
mkdir /var/log/gpu-reports
settings EXPECT_GPUS=4 REPORT_DIR=/var/log/gpu-reports
check "the bridge starts" quietly systemctl start $unit
check "Slurm starts" quietly systemctl start munge slurmctld slurmd
check "  and the node is idle" eventually is "idle: none" state
[[ $(state) == idle* ]] || { journalctl --unit=slurmd --unit=slurmctld --lines=40 --output=cat && exit; }

# usage: figures JOB JQ_FILTER
figures() { $unit --pin-dir=/sys/fs/bpf/gpu --report="$1" --format=json | jq -c "$2"; }
job=$(sbatch --parsable --gres=gpu:4 --output=/tmp/job.out --wrap='echo $$ >/tmp/job.pid; until [ -e /tmp/done ]; do sleep 1; done')
check "a job that has opened no GPU is known to have four" eventually is "[0,1,2,3]" figures "$job" .allocated_gpus
eventually test -s /tmp/job.pid
scenario "gpu index=2 sm=90" "process gpu=2 pid=$(</tmp/job.pid) memory=$((60 << 30)) sm=90"
check "  and then works on one" eventually is "[false,false,true,false]" figures "$job" '[.gpus[].busy_ns > 10e9]'
scenario
touch /tmp/done
report=/var/log/gpu-reports/$job.$node.txt
check "the epilog saves its report" eventually says "GPU report for job $job.It had GPUs from.*3 of 4 GPUs were never used" cat "$report"
cat "$report"
check "  and ends the allocation" eventually is "[]" figures "$job" .allocated_gpus
check "  and the GPUs' figures add up to the job's" is true figures "$job" '.allocated_ns == ([.gpus[].allocated_ns] | add)'
eventually is "idle: none" state

scenario "xid gpu=2 code=48"
drained="drained: $unit: GPU 2 raised Xid 48, an uncorrectable memory error"
check "Slurm drains the node for Xid 48, with our reason" eventually is "$drained" state
scenario "xid gpu=2 code=48" "gpu index=1 action=2"
check "  and the reason follows the worst cause" eventually says "^drained: $unit: GPU 1 .*reboot.*; 1 more unfit" state
drained=$(state)
systemctl kill --kill-whom=main --signal=USR1 $unit
check "  while the GPUs are released, the bridge cannot tell" eventually verdict_is 3
check "  and the node stays drained" stays "$drained"
scenario
systemctl kill --kill-whom=main --signal=USR2 $unit
check "  and after the repair it is resumed" eventually is "idle: none" state

systemctl stop $unit
check "a stopped bridge drains nothing" stays "idle: none"
systemctl start $unit

scontrol update NodeName=$node State=DRAIN Reason="new disks"
eventually verdict_is 0
check "an operator's drain is not resumed" stays "drained: new disks"
scenario "gpu index=0 action=1"
eventually verdict_is 1
check "  nor taken over when a GPU fails" stays "drained: new disks"
scontrol update NodeName=$node State=RESUME
check "  but we drain once the operator resumes" eventually is "drained: $unit: GPU 0 needs a reset, says its driver" state
scenario
eventually is "idle: none" state

settings "EXPECT_GPUS=5 # one too many"
check "a GPU that was never there drains the node" eventually is "drained: $unit: found 4 GPUs, expected 5" state
settings EXPECT_GPUS=four
check "  and a mistake in the settings changes nothing" stays "drained: $unit: found 4 GPUs, expected 5"
check "  but is logged" eventually says 'expect-gpus cannot be "four"' journalctl --identifier=$unit
settings EXPECT_GPUS=4
check "  and the right number resumes it" eventually is "idle: none" state
echo finished
