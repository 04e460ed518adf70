# shellcheck shell=bash
# Assertions for the system tests, on this machine and in guests. Each prints one line, which run.sh counts.

# usage: check DESCRIPTION COMMAND...
check() {
	if "${@:2}"; then echo "ok - $1"; else echo "FAILED - $1"; fi
}

# usage: is EXPECTED COMMAND...
is() {
	local found
	found=$("${@:2}" 2>&1)
	[[ $found == "$1" ]] || { echo "  expected '$1', found '$found'" && false; }
}

# usage: says PATTERN COMMAND...
says() {
	local found
	found=$("${@:2}" 2>&1)
	[[ $found =~ $1 ]] || { echo "  no '$1' in: $found" && false; }
}

# usage: eventually COMMAND...
# The limit is generous for an emulated CPU, and only ends a check that has failed.
eventually() {
	local limit=$((SECONDS + ${patience:-40}))
	while ((SECONDS < limit)); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.2
	done
	"$@"
}

fails() {
	! "$@" >/dev/null 2>&1
}

# usage: block PAGE TEXT. Prints the first code block of that page of the manual that has the text.
block() {
	awk -v text="$2" 'BEGIN { RS = "```[a-z.]*\n" } NR % 2 == 0 && index($0, text) { print; exit }' "$1"
}

# usage: pins [ROOT]. Counts the bridge's pins.
pins() {
	find "${1-}/sys/fs/bpf" -name 'gpu_*' | wc -l
}

# usage: start_gadget COMMAND...
# Waits until that consumer has loaded. It reads from descriptor 4 and answers on 3.
start_gadget() {
	coproc gadget { "$@"; }
	exec 3<&"${gadget[0]}" 4>&"${gadget[1]}"
	read -r -u 3
}

# usage: ask REQUEST. Runs one of the gadget's BPF programs.
ask() {
	local reply
	echo "$1" >&4 && read -r -t 20 -u 3 reply && echo "$reply"
}

# What the gadget answers to "device 1", if the scenario leaves that GPU as it is.
# shellcheck disable=SC2034 # for the guests
device_1="^[0-9]+ 41 21 85521858560 10738466816 503316480 61 250001 1411 2620 36 111001 222001 12 6 [0-9]{7} [0-9]{7} 301 0 105 3$"
