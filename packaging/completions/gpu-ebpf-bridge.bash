# shellcheck shell=bash
# bash completion for gpu-ebpf-bridge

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
	mode) choices=(-W "auto real mock") ;;
	log-level) choices=(-W "debug info warn error") ;;
	format) choices=(-W "plain table json prometheus brief") ;;
	poll-interval) choices=(-W "50ms 100ms 250ms") ;;
	refresh) choices=(-W "500ms 1s 15s") ;;
	since) choices=(-W "1m 1h 24h") ;;
	pin-group) choices=(-g) ;;
	mock-pids | xid-class | ignore-warnings | expect-gpus | probe) return ;;
	pin-dir | host-path) choices=(-d) ;;
	vendors) choices=(-W "nvidia amd intel all") ;;
	nvml-library-path | mock-scenario | output) choices=(-f) ;;
	*) choices=(-W "--mode --poll-interval --pin-dir --keep-pins --log-level --idle-if-no-gpu --host-path
		--symlink-nvidia-devs --nvml-library-path --mock-pids --check --dump --format --watch --health
		--xid-class --ignore-warnings --expect-gpus --pin-group --workloads --output --refresh --follow --since
		--probe --vendors --drm-clients --profiling --mock-scenario --ready --gpu-health --events --version --help") ;;
	esac
	mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}

complete -o filenames -F _gpu_ebpf_bridge gpu-ebpf-bridge
