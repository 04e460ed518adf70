# shellcheck shell=bash
# Made by `make generated` from the table of flags in src/cli.

_gpu_ebpf_bridge() {
	local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} choices
	# bash makes three words of --flag=value.
	if [[ $word == = ]]; then
		word=
	elif [[ $flag == = ]]; then
		flag=${COMP_WORDS[COMP_CWORD - 2]}
	fi
	flag=${flag#-}
	case ${flag#-} in
	refresh) choices=(-W "500ms 1s 15s") ;;
	since) choices=(-W "1m 1h 1d") ;;
	format) choices=(-W "plain table json prometheus brief") ;;
	output) choices=(-f) ;;
	report) return ;;
	expect-gpus) choices=(-W "1 2 4 8") ;;
	ticket) choices=(-W "all") ;;
	clear-faults) choices=(-W "all") ;;
	probe) choices=(-W "1s 10s 1m") ;;
	print-settings) choices=(-f) ;;
	mode) choices=(-W "auto real mock") ;;
	poll-interval) choices=(-W "50ms 100ms 250ms") ;;
	pin-dir) choices=(-d) ;;
	pin-group) choices=(-g) ;;
	state-dir) choices=(-d) ;;
	log-level) choices=(-W "debug info warn error") ;;
	vendors) choices=(-W "nvidia amd intel all") ;;
	kernel-log) choices=(-f) ;;
	host-path) choices=(-d) ;;
	nvml-library-path) choices=(-f) ;;
	kubelet-dir) choices=(-d) ;;
	hpc-job-mapping-dir) choices=(-d) ;;
	xid-class) return ;;
	ignore-warnings) return ;;
	mock-scenario) choices=(-f) ;;
	mock-pids) return ;;
	*) choices=(-W "
		--watch
		--refresh
		--dump
		--events
		--follow
		--since
		--format
		--output
		--workloads
		--report
		--gpu-health
		--expect-gpus
		--ticket
		--clear-faults
		--check
		--timings
		--health
		--ready
		--probe
		--print-settings
		--version
		--help
		--mode
		--poll-interval
		--pin-dir
		--pin-group
		--keep-pins
		--state-dir
		--idle-if-no-gpu
		--log-level
		--vendors
		--drm-clients
		--profiling
		--kernel-log
		--host-path
		--nvml-library-path
		--symlink-nvidia-devs
		--kubelet-dir
		--hpc-job-mapping-dir
		--xid-class
		--ignore-warnings
		--mock-scenario
		--mock-pids") ;;
	esac
	mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}

complete -o filenames -F _gpu_ebpf_bridge gpu-ebpf-bridge
