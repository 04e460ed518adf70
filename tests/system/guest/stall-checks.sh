# shellcheck shell=bash
# Shared by the guests that run gpu-stalls. They have the simulator in /driver, and mount cgroup2.
job_cgroup=/sys/fs/cgroup/job.service
mkdir $job_cgroup

# usage: limit_cpu CPU_MAX. systemd turns the controller off again while no unit of its own needs it.
limit_cpu() { echo +cpu >/sys/fs/cgroup/cgroup.subtree_control && echo "$1" >$job_cgroup/cpu.max; }

# usage: start_job WINDOW_MS COMMAND... The job marks its GPU work in /driver/job, and prints a line once it runs.
start_job() {
	rm -f /driver/job /truth
	(echo $BASHPID >$job_cgroup/cgroup.procs && exec "${@:2}" >/truth) &
	job=$!
	eventually test -s /truth
	printf '%s\n' "driver window_ms=$1 pcie_ms=0" "gpu sm=0 throttle=0" "process pid=$job sm=100 phases=job" >/driver/next
	mv /driver/next /driver/scenario
	sleep 2
}

stop_job() {
	kill -KILL "$job"
	wait "$job" 2>/dev/null
}

# usage: finds CAUSE [SECONDS]. On SIGUSR1 the job prints its true idle percentage since the previous one.
finds() {
	local lines report idle cause truth
	lines=$(wc -l </truth)
	rm -f /progress
	gpu-stalls --workload=job.service --duration="${2:-4}s" --format=json >/report 2>/progress &
	until grep -qs Tracing /progress || ! kill -0 $! 2>/dev/null; do sleep 0.2; done
	kill -USR1 "$job"
	wait $! || cat /progress
	kill -USR1 "$job"
	eventually is $((lines + 2)) eval 'wc -l </truth'
	report=$(</report) truth=$(tail -n 1 /truth)
	[[ $report =~ \"gpu_idle_pct\":\ ([0-9]+) ]] && idle=${BASH_REMATCH[1]}
	[[ $report =~ \"cause\":\ \"([a-z-]+)\",[^0-9]*([0-9]+) ]] && cause=${BASH_REMATCH[1]}
	echo "  idle $idle%, truly ${truth%% *}%; first cause $cause, ${BASH_REMATCH[2]}%"
	[[ $cause == "$1" ]] && (((idle - ${truth%% *}) ** 2 <= 100))
}
