# shellcheck shell=bash disable=SC2154,SC2034,SC2086 # hosts.sh sources this, and shares the variables, which hold no spaces
# From each earlier release to this one, under a loaded consumer. It ends with this one running, and no descriptor store.

# An earlier release knows only some of the maps, and a pin does not tell its map's id.
map_ids() { sed -n 's/^map_id:\s*//p' "/proc/$(property MainPID)"/fdinfo/* | sort -u; }
maps_lost() { map_ids | comm -13 - <(echo "$1"); }
# The cgroups' own peaks may begin only at the upgrade.
history() {
	$unit --dump --format=json | sed '/"gpu_cgroup_tree"/,$d' |
		grep -oE '"(peak_gpu_memory|xid_count|last_xid)": [1-9][0-9]*' | sort -u | xargs
}
known="last_xid: 13 peak_gpu_memory: 9000 xid_count: 2"

# usage: upgrade_from_release PACKAGE DESCRIPTION
upgrade_from_release() {
	local ids edited='OPTIONS="--poll-interval=150ms"'
	scenario "process pid=$$ memory=9000"
	check "${1%.deb} runs $2" quietly eval "dpkg -i $1 && echo '$edited' >>$defaults && systemctl start $unit"
	start_gadget consumer gadget
	eventually says "^[0-9]+ 9000 " ask "process $$"
	always=("process pid=$$ memory=5" "xid gpu=1 code=13 count=2")
	scenario
	check "  and has a history" eventually is "$known" history
	ids=$(map_ids)
	check "  and a lower version" dpkg --compare-versions "$(dpkg-deb --field $1 Version)" lt "$(dpkg-deb --field this.deb Version)"
	# With no input, dpkg fails if it has a question.
	gadget_survives "it is upgraded, with no question" eval 'dpkg -i this.deb </dev/null'
	check "  and the edited options are kept" is "$edited" tail -n 1 $defaults
	check "  and used" says --poll-interval=150ms tr '\0' ' ' <"/proc/$(property MainPID)/cmdline"
	check "  and every map is the same" is "" maps_lost "${ids:-none}"
	check "  and peaks and Xid counts are kept" is "$known" history
	check "  and new maps are pinned" is "$map_count" pins
	always=()
}

stored=$map_count
for package in released-*.deb; do
	upgrade_from_release $package "with a descriptor store"
	check "stop after an upgrade leaves no pins" is 0 eval "systemctl stop $unit; pins"
	kill $gadget_PID && wait $gadget_PID 2>/dev/null
	exec 3<&- 4>&-
	check "  and a purge no options" eval "quietly dpkg --purge $unit && test ! -e $defaults"
	systemctl reset-failed
done

# As under SELinux or systemd 239, the daemon's descriptors are dropped and it is not told.
printf '[Service]\nFileDescriptorStoreMax=0\n' >"$drop_ins/no-store.conf"
stored=0
upgrade_from_release released-81bf304.deb "without a descriptor store"
echo 'OPTIONS=""' >$defaults
