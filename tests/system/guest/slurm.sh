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
useradd ada && useradd bob
# usage: as USER COMMAND...
as() { (cd /tmp && runuser -u "$1" -- "${@:2}"); }
job=$(as ada sbatch --parsable --account=physics --gres=gpu:4 --output=/tmp/job.out --wrap='echo $$ >/tmp/job.pid; until [ -e /tmp/done ]; do sleep 1; done')
check "a job that has opened no GPU is known to have four" eventually is "[0,1,2,3]" figures "$job" .allocated_gpus
eventually test -s /tmp/job.pid
scenario "gpu index=2 sm=90" "process gpu=2 pid=$(</tmp/job.pid) memory=$((60 << 30)) sm=90"
check "  and then works on one" eventually is "[false,false,true,false]" figures "$job" '[.gpus[].busy_ns > 10e9]'
scenario
touch /tmp/done
report=/var/log/gpu-reports/$job.$node.txt
check "the epilog saves its report" eventually says "GPU report for job $job, user ada, account physics.It had GPUs from.*3 of 4 GPUs were never used" cat "$report"
cat "$report"
check "  which its owner can read" quietly as ada cat "$report"
check "  and nobody else" fails as bob cat "$report"
check "  nor the allocations" fails as bob ls /run/$unit/allocations
check "  and ends the allocation" eventually is "[]" figures "$job" .allocated_gpus
check "  and the GPUs' figures add up to the job's" is true figures "$job" '.allocated_ns == ([.gpus[].allocated_ns] | add)'
eventually is "idle: none" state

# usage: ended JOB JQ_FILTER. Of the list of that job's lines in the journal.
ended() { journal --boot | jq -Rnc "[inputs | fromjson? | select(.id? == \"$1\")] | $2"; }
check "the journal has one line with its bill" eventually is '[["ada","physics",true]]' \
	ended "$job" "map([.user, .team, .bill == $(figures "$job" .bill)])"

# A namesake that a user's own systemd could make, with a process on a GPU.
session=$((job + 1))
namesake=/sys/fs/cgroup/user.slice/user@1000.service/slurmstepd.scope/job_$session
mkdir -p "$namesake"
sleep 600 &
echo $! >"$namesake/cgroup.procs"
scenario "process gpu=3 pid=$!"
as bob salloc --quiet --account=$'bio\ngpus=3 #' --gres=gpu:2 sleep 20
check "a session without a step is billed" eventually is "[true]" ended $session 'map(.bill.allocated_ns > 2 * 19e9)'
ended $session '"billed for \(.[0].bill.allocated_ns / 2e9) s"' | cat
scontrol show job $session | grep -o 'RunTime=[^ ]*'
check "  and its report is not its namesake's" eventually says "user bob, account bio_gpus=3 _.*2 of 2 GPUs were never used" \
	cat "/var/log/gpu-reports/$session.$node.txt"
kill $!
scenario

job=$(as bob sbatch --parsable --requeue --gres=gpu:1 --output=/dev/null --wrap='sleep 600')
for _ in first second; do
	patience=200 eventually is "[0]" figures "$job@latest" .allocated_gpus
	if [[ -e /var/log/gpu-reports/$job.$node.txt ]]; then scancel "$job"; else scontrol requeue "$job"; fi
	eventually says "^(PENDING)?$" squeue --noheader --jobs="$job" --format=%T
	scontrol update JobId="$job" StartTime=now 2>/dev/null
done
check "a job that is requeued keeps both reports" eventually quietly ls /var/log/gpu-reports/"$job".{,1.}$node.txt
check "  and has a line for each run, billed to its user" eventually is '["bob","bob"]' ended "$job" 'map(.team)'
check "the manual's command adds up the teams" says 'bob.*physics' bash team-hours.sh

# Slurm finds MIG instances only through the real NVML, so the prolog is given what Slurm would give it.
# usage: prolog_notes SLURM_JOB_GPUS CUDA_VISIBLE_DEVICES
prolog_notes() {
	env -i SLURM_JOB_ID=999 SLURM_JOB_GPUS="$1" CUDA_VISIBLE_DEVICES="$2" $hooks/slurm-prolog
	grep gpus= /run/$unit/allocations/slurm-999 && rm /run/$unit/allocations/slurm-999
}
check "MIG instances are noted by their UUIDs" is gpus=MIG-a,MIG-b prolog_notes 2,3 MIG-a,MIG-b
check "  and a whole GPU beside them is not guessed" is gpus=unknown,MIG-b prolog_notes 0,3 0,MIG-b
eventually is "idle: none" state

scenario "xid gpu=2 code=48"
drained="drained: $unit: GPU 2 raised Xid 48, an uncorrectable memory error [000f:a2:00.0]"
check "Slurm drains the node for Xid 48, with our reason" eventually is "$drained" state
scenario "xid gpu=2 code=48" "gpu index=1 action=2"
check "  and the reason follows the worst cause" eventually says "^drained: $unit: GPU 1 .*reboot.*; 1 more unfit" state
drained=$(state)
systemctl kill --kill-whom=main --signal=USR1 $unit
check "  while the GPUs are released, the bridge cannot tell" eventually verdict_is 3
check "  and the node stays drained" stays "$drained"
scenario
systemctl kill --kill-whom=main --signal=USR2 $unit
eventually verdict_is 1
check "  also once they are resumed" eventually says "^drained: $unit: GPU 2 raised Xid 48" state
$unit --pin-dir=/sys/fs/bpf/gpu --clear-faults=2 >/dev/null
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
check "  but we drain once the operator resumes" eventually is "drained: $unit: GPU 0 needs a reset, says its driver [000f:a0:00.0]" state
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
