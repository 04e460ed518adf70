#!/bin/bash
# Pods, jobs and units in real cgroups: their totals and names, the metrics timer, and reading without root.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh
hierarchy=/sys/fs/cgroup uid=0f3a9c52-7d14-4b6e-9a21-5c8e7b40d913 id=$(printf '4e1f0c9a%.0s' {1..8})
pod=kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod${uid//-/_}.slice
container=$pod/cri-containerd-$id.scope
job=system.slice/slurmstepd.scope/job_42
task=$job/step_0/user/task_0

# usage: run_in CGROUP COMMAND...
run_in() { (echo $BASHPID >"$hierarchy/$1/cgroup.procs" && "${@:2}"); }
# usage: figure NAME JQ_FILTER. Of the workload with that name.
figure() { $unit --workloads --format=json | jq -rc --arg name "$1" ".workloads[] | select(.name == \$name) | $2"; }

cp simulator.so $driver/libnvidia-ml.so.1
quietly dpkg -i this.deb
# A delegated unit, as Slurm has, so that systemd leaves what is below it alone.
systemd-run --quiet --scope --unit=slurmstepd --property=Delegate=yes sleep infinity &
systemd-run --quiet --unit=render /opt/test/workload idle 20003
eventually test -d $hierarchy/${job%/*}
mkdir -p "$hierarchy/$container" $hierarchy/$task "/var/log/pods/vision_trainer-0_$uid"
run_in "$container" ./workload idle 20001 >/dev/null &
run_in $task ./workload idle 20002 >/dev/null &
eventually test -e /proc/20001 -a -e /proc/20002 -a -e /proc/20003
always=("gpu index=0 sm=0" "process gpu=1 pid=20002 memory=200 sm=40" "process gpu=1 pid=20003 memory=300 sm=1")
scenario "process gpu=0 pid=20001 memory=100 sm=0"
check "the service starts" quietly systemctl start $unit

# usage: ancestors_agree CGROUP ACTIVITY. Only the last level is asked for its activity, since others hold more.
ancestors_agree() {
	local path=$hierarchy parent=0 level=0 name names expected=loaded requests=
	IFS=/ read -ra names <<<"./$1"
	for name in "${names[@]}"; do
		path+=/$name requests+="ancestor $level"$'\n'
		expected+=$'\n'"$(stat --format=%i "$path") $((level++)) $parent [1-9] [0-2]"
		parent=$(stat --format=%i "$path")
	done
	says "^${expected%\[0-2\]}$2$" run_in "$1" consumer ancestors <<<"${requests%$'\n'}"
}
check "an idle pod's ancestors have the kernel's ids and levels" eventually ancestors_agree "$container" 2
check "  and so have a busy job's" eventually ancestors_agree $task 1

for helper in "0 gpu_current_workload" "1 gpu_task_workload"; do
	check "${helper#* }() finds the pod from its container" eventually \
		says "^loaded.$(stat --format=%i "$hierarchy/$pod") 1 1$" eval "run_in $container consumer workloads <<<'own_workload ${helper% *}'"
	check "  and the job from its task" eventually \
		says "^loaded.$(stat --format=%i $hierarchy/$job) 2 " eval "run_in $task consumer workloads <<<'own_workload ${helper% *}'"
done

mkdir "$hierarchy/$pod/sidecar"
sh -c 'while :; do :; done' &
sidecar=$!
echo $sidecar >"$hierarchy/$pod/sidecar/cgroup.procs"
burn_reports() { LD_LIBRARY_PATH=/opt/test/lib timeout 10 ./run -p $sidecar "$@" idle_gpu_burn.bpf.o; }
check "idle_gpu_burn finds a sidecar that spins in an idle pod" says "PID $sidecar.* has burnt" burn_reports -l 3
check "  but not when it judges by the container" is attached burn_reports
kill $sidecar
eventually rmdir "$hierarchy/$pod/sidecar"

names() { $unit --workloads --format=json | jq -r '[.workloads[] | "\(.kind) \(.name)"] | sort | join(", ")'; }
check "--workloads names them" is "job 42, pod vision/trainer-0, unit render.service" names
check "  with the container and the step" is "$id 0" echo "$(figure vision/trainer-0 '.containers[].id') $(figure 42 '.steps[]')"
check "  and the idle pod comes first" eventually says $'WORKLOAD[^\n]*\npod vision/trainer-0 [^\n]* 0% [^\n]* idle ' $unit --workloads

eventually is true figure 42 '.held_ns > 10e9'
systemctl restart $unit
check "totals survive a restart" is true figure 42 '.held_ns > 10e9'
held=$(figure 42 .held_ns)
check "  and go on growing" eventually is true figure 42 ".held_ns > $held"

run_in system.slice/render.service ./workload headless 20004 >/dev/null &
eventually grep -q zombie /proc/20004/status
scenario "process gpu=0 pid=20001 memory=100 sm=0" "process gpu=1 pid=20004 memory=4000"
check "a process without its main thread is counted" eventually is 4300 figure render.service .used_gpu_memory_total
echo 20004 >$hierarchy/$task/cgroup.procs
check "  and after a move, in its new cgroup" eventually is 4200 figure 42 .used_gpu_memory_total
check "  and no longer in the old" is 300 figure render.service .used_gpu_memory_total

metrics=/var/lib/prometheus/node-exporter/$unit.prom
install -d -o nobody ${metrics%/*}
check "the metrics units are valid" is "" systemd-analyze verify --man=no $unit-metrics{.timer,.service,-file.service}
check "the timer starts" quietly systemctl enable --now $unit-metrics.timer
check "  and writes the pod's totals where anyone can read them" eventually \
	says 'held_seconds_total\{kind="pod",workload="vision/trainer-0"' runuser -u nobody cat $metrics

# shellcheck source=tests/system/guest/kernel-log.sh
. kernel-log.sh

held=$(figure vision/trainer-0 .held_ns)
kill 20001
scenario
eventually rmdir "$hierarchy/$container" "$hierarchy/$pod"
rmdir /var/log/pods/*
check "a removed pod is marked so" eventually is true figure vision/trainer-0 .removed
check "  and keeps its name and totals" is true figure vision/trainer-0 ".held_ns >= $held and $held > 0"
systemctl restart $unit
check "  through a restart too" is true figure vision/trainer-0 ".held_ns >= $held and .removed"

groupadd gpu-readers && useradd --groups gpu-readers member
check "an ordinary user cannot read the maps" says "missing privilege" runuser -u member -- $unit --workloads
echo 'OPTIONS="--pin-group=gpu-readers"' >/etc/default/$unit
systemctl restart $unit 2>/dev/null
check "--pin-group alone names the drop-in" eventually says "SupplementaryGroups=gpu-readers" journal
mkdir /etc/systemd/system/$unit.service.d
printf '%s\n' "[Service]" SupplementaryGroups=gpu-readers SystemCallFilter=@chown >/etc/systemd/system/$unit.service.d/readers.conf
systemctl daemon-reload && systemctl reset-failed
check "  and with it the service starts" quietly systemctl restart $unit
check "  and a member reads" says "job 42 " runuser -u member -- $unit --workloads
check "  but may write to no pin, and make none" is "" runuser -u member -- find /sys/fs/bpf -writable
check "  and others still cannot read" says "missing privilege" runuser -u nobody -- $unit --workloads

systemctl stop $unit
check "without the bridge the timer says only that" eventually is "gpu_bridge_fresh 0" grep -v -e '^#' -e node_health $metrics
old_metrics=$metrics
metrics=/var/lib/prometheus/node-exporter/$unit-moved.prom
echo "METRICS_FILE=$metrics" >>/etc/default/$unit
check "a changed METRICS_FILE is written" eventually test -e $metrics
check "  and the old file goes" test ! -e $old_metrics
systemctl stop $unit-metrics.timer
check "stopping the timer removes the file" eventually test ! -e $metrics
systemctl start $unit-metrics.timer
eventually test -e $metrics
check "the package is removed" quietly dpkg -r $unit
check "  and so are the file and the timer" is "" find ${metrics%/*} /etc/systemd/system -name "$unit*.prom" -o -name "$unit*.timer"
echo finished
