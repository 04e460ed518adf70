#!/bin/bash
# The manual's commands for a host, taken from its pages and run as they are typed there.
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh
patience=120

# usage: typed PAGE TEXT [SED_SCRIPT]. Runs that block, and fails with its first command that fails.
typed() {
	local commands
	commands=$(block "/checkout/$1" "$2" | sed "${3-}")
	[[ $commands ]] || { echo "  $1 has no block with $2" && return 1; }
	(cd /checkout && bash -eo pipefail -c "$commands" </dev/null) >/tmp/typed 2>&1 || { cat /tmp/typed && false; }
}
printed() { says "$1" cat /tmp/typed; }
is_fresh() { eventually says "^healthy: fresh" $unit --health; }

# The host has run make, and the guest has neither NVIDIA's tools nor ig.
for program in make nvidia-smi ig; do ln -s /bin/true /usr/local/bin/$program; done
ln -s /usr/bin/podman /usr/local/bin/docker
# This kernel has no modules, so no bridge and no overlayfs.
printf '[containers]\nnetns = "none"\n' >/etc/containers/containers.conf
printf '[storage]\ndriver = "vfs"\nrunroot = "/run/containers"\ngraphroot = "/var/lib/containers"\n' >/etc/containers/storage.conf
echo "127.0.0.1 $HOSTNAME" >>/etc/hosts
export HOME=/root

# usage: start_in CGROUP PID
start_in() {
	mkdir -p "/sys/fs/cgroup/$1"
	echo $(($2 - 1)) >/proc/sys/kernel/ns_last_pid
	sleep infinity &
	echo "$2" >"/sys/fs/cgroup/$1/cgroup.procs"
}
start_in system.slice/slurmstepd.scope/job_4817 4242
start_in batch/job42 4400
cp simulator.so $driver/libnvidia-ml.so.1
always=("driver gpus=4" "process gpu=1 pid=4242 memory=4242 sm=9")
scenario

check "README: install" typed README.md "apt install"
check "deployment: install" typed deployment.md "apt install"
check "  and the bridge runs" printed "The bridge is running"
check "  and its state is root's alone" eventually is $'700\n600' stat --format=%a /var/lib/$unit{,/state}
check "troubleshooting: the first look" typed troubleshooting.md journalctl
check "trust: the sandbox" typed trust.md systemd-analyze
check "command line: help" typed command-line.md "man gpu"
check "command line: jq" typed command-line.md "| jq"
check "  and it has a GPU's load" printed '"sm_util_pct": 41'
check "maps: the dump" typed maps.md --dump

eventually $unit --gpu-health
check "health: the four questions" typed health.md --ticket "s/--events --format=table/& --follow=false/"
check "  and the clearing is an event" eventually says '"event":"cleared"' $unit --events --follow=false
check "health: the last day" typed health.md --since
check "  and it has the job's start" printed '"process_start".*"job 4817"'

check "workloads: the job file" typed workloads.md job42.tmp
check "  and the job has its GPUs" eventually says "job 42 +physics +0,2-3 " $unit --workloads
check "workloads: the list and the report" typed workloads.md --report=4817
check "  and that is the job's" printed "GPU report for job 4817"
kill 4400
rm /run/$unit/allocations/job42
eventually rmdir /sys/fs/cgroup/batch/job42
eventually says workload-ended journal
check "workloads: the bill" typed workloads.md "| jq"
check "  and the team has hours" printed '"team": "physics",.*"gpu_hours": 0\.0*[1-9]'

mkdir -p /var/lib/prometheus/node-exporter
check "monitoring: the timer" typed monitoring.md metrics.timer
check "  and it writes the file" eventually says "gpu_bridge_fresh 1" cat /var/lib/prometheus/node-exporter/$unit.prom
check "gpu-stalls: all, one, and the timer" typed gpu-stalls.md --svg
check "  and there is a picture" says "<svg" cat /checkout/stalls.svg
systemctl disable --quiet --now gpu-stalls.timer $unit-metrics.timer

check "deployment: releasing the GPUs" typed deployment.md USR1
check "  and the data comes back" is_fresh
echo "echo OPTIONS=--drm-clients >\"\$1\"" >/tmp/editor
SUDO_EDITOR="sh /tmp/editor" check "vendors: other clients" typed vendors.md drm-clients.conf
check "  and the daemon has that flag" eventually says --drm-clients ps -o args= "$(property MainPID)"

groupadd readers
chmod go-w /sys/fs/bpf
block /checkout/deployment.md SupplementaryGroups | sed s/GROUP/readers/ >/etc/systemd/system/$unit.service.d/override.conf
echo OPTIONS=--pin-group=readers >/etc/default/$unit
systemctl daemon-reload && systemctl restart $unit
check "deployment: reading without root" eventually says "job 4817" setpriv --reuid=nobody --regid=readers --clear-groups $unit --workloads
systemctl stop $unit

# The guest has no NVIDIA Container Toolkit, so this is what the page gives for that case.
without_toolkit="s|--gpus all|-v /usr:/host/usr:ro -v /dev:/host/dev|; s|--mode=real|& --host-path=/host --symlink-nvidia-devs|"
check "deployment: Docker" typed deployment.md "docker run" "$without_toolkit"
check "  and the host sees fresh data" is_fresh
check "  and the job's report" eventually says "GPU report for job 4817" $unit --report=4817
quietly docker stop $unit

quietly apt-get purge --yes $unit
check "a purge removes the state folder and the pins" is 0 eval "ls -d /var/lib/$unit 2>/dev/null; pins"
hash -r
check "deployment: the tarball" typed deployment.md "tar -xf"
check "deployment: without systemd" typed deployment.md "make install"
check "  and the data is fresh" is_fresh
echo finished
