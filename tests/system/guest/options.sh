# shellcheck shell=bash disable=SC2154,SC2086 # hosts.sh sources this, and has the variables, which hold no spaces
# The defaults file as people edit and save it.

flags_after_restart() {
	systemctl reset-failed && systemctl restart $unit && xargs -0 <"/proc/$(property MainPID)/cmdline"
}

sed 's/^#OPTIONS/OPTIONS/' "/usr/share/$unit/default" >"$defaults"
check "the example in the defaults file works without its #" says " --idle-if-no-gpu --poll-interval=200ms " flags_after_restart

service_reads() {
	local flag=--poll-interval=$((100 + ++round))ms
	# shellcheck disable=SC2059 # the format is the file
	printf "$2" $flag | iconv -f UTF-8 -t "${3:-UTF-8}" >"$defaults"
	check "the service reads options with $1" says "--state-dir=[^ ]+ (--log-level=info )?$flag --keep-pins$" flags_after_restart
}
# shellcheck source=tests/system/guest/saved-options.sh
. saved-options.sh
for_each_way_of_saving service_reads
