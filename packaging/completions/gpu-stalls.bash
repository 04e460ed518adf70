# shellcheck shell=bash
# Made by `make generated` from the table of flags in src/cli.

_gpu_stalls() {
	local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} choices
	# bash makes three words of --flag=value.
	if [[ $word == = ]]; then
		word=
	elif [[ $flag == = ]]; then
		flag=${COMP_WORDS[COMP_CWORD - 2]}
	fi
	flag=${flag#-}
	case ${flag#-} in
	pid) return ;;
	workload) return ;;
	duration) choices=(-W "5s 10s 30s 1m") ;;
	format) choices=(-W "text json") ;;
	svg) choices=(-f) ;;
	trace) choices=(-f) ;;
	metrics) choices=(-f) ;;
	every) choices=(-W "1m 3m 5m") ;;
	pin-dir) choices=(-d) ;;
	host-path) choices=(-d) ;;
	*) choices=(-W "
		--pid
		--workload
		--duration
		--format
		--svg
		--trace
		--save
		--metrics
		--every
		--pin-dir
		--host-path
		--version
		--help") ;;
	esac
	mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}

complete -o filenames -F _gpu_stalls gpu-stalls
