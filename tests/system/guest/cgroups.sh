# shellcheck shell=bash disable=SC2154 # systemd.sh sources this, and has the variables
# The checks that make cgroups, which only a guest may. The first part needs the service running.
hierarchy=$(findmnt --noheadings --types cgroup2 --output TARGET)
mkdir -p "$hierarchy"/pods/{one,two,bridge/inner}

# usage: inside CGROUP COMMAND...
inside() { (echo $BASHPID >"$hierarchy/pods/$1/cgroup.procs" && "${@:2}"); }
# usage: kit CGROUP REQUEST. The consumer never opens a GPU; it only shares the cgroup.
kit() { inside "$1" consumer kit <<<"$2" | tail -n 1; }
id_one=$(kit one my_cgroup) id_two=$(kit two my_cgroup)

inside one ./workload idle 20001 >/dev/null &
inside one ./workload idle 20002 >/dev/null &
eventually test -e /proc/20001 -a -e /proc/20002
scenario "process gpu=0 pid=20001 memory=9000" "process gpu=1 pid=20002 memory=200"
check "any process of a cgroup sees its total, under the kernel's id" eventually is "$id_one 9200 3 2" kit one my_cgroup
check "  and another cgroup sees none" is "$id_two" kit two my_cgroup
mkdir "$hierarchy/pods/one/below"
check "a task below it finds its workload" eventually is $'loaded\n'"$id_one 3" eval 'inside one/below consumer task-workload <<<own_workload'

# The driver goes on listing the PID, so only the kernel can tell that it is another process.
scenario "process gpu=0 pid=20001 memory=5" "process gpu=1 pid=20002 memory=200"
eventually is "$id_one 205 3 2" kit one my_cgroup
check "a peak is kept" is "$id_one 9000 0" kit one "pid_info 20001"
kill 20001
eventually test ! -e /proc/20001
inside two ./workload idle 20001 >/dev/null &
check "a reused PID inherits neither peak nor cgroup" eventually is "$id_two 5 0" kit two "pid_info 20001"
echo 20002 >"$hierarchy/pods/two/cgroup.procs"
check "a process that moves takes its share along" eventually is "$id_two 205 3 2" kit two my_cgroup

# The kernel gives no path of more than 4,095 bytes, so the daemon has to find the ancestor at level 15 by itself.
long_name=$(printf 'x%.0s' {1..250})
overlong=deep$(printf "/$long_name%.0s" {3..15})
mkdir -p "$hierarchy/pods/$overlong"
id_overlong=$(stat --format %i "$hierarchy/pods/$overlong")
(
	cd "$hierarchy/pods/$overlong" || exit
	below=$(printf "$long_name/%.0s" {16..20})
	mkdir -p "$below" && echo 20002 >"${below}cgroup.procs"
)
check "a path that is too long for the kernel is charged to an ancestor" \
	eventually is "$id_overlong 200 1" kit two "pid_info 20002"
kill 20002
eventually test ! -e /proc/20002
inside two ./workload idle 20002 >/dev/null &
eventually is "$id_two 205 3 2" kit two my_cgroup

# A container's own cgroup namespace, with only its own subtree mounted, on top of the host's.
# shellcheck disable=SC2016 # the inner shell expands these
cgroup_checks_from_a_container() {
	local enter=(inside bridge/inner unshare --cgroup --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup &&
		mkdir /sys/fs/cgroup/own && mount -t cgroup2 none /sys/fs/cgroup/own && exec "$@" --mode=real --log-level=error' -)
	stop_container() {
		mapfile -t members <"$hierarchy/pods/bridge/inner/cgroup.procs"
		kill "${members[@]}"
		eventually is "" cat "$hierarchy/pods/bridge/inner/cgroup.procs"
	}

	"${enter[@]}" "$unit" &
	eventually is "$map_count" pins
	check "a privileged container finds the same ids" eventually is "$id_two 205 3 2" kit two my_cgroup
	stop_container
	# Linux 5.10 counts the maps as locked memory, and the daemon may no longer raise that limit.
	"${enter[@]}" prlimit --memlock=$((128 << 20)) setpriv --bounding-set=-all,+bpf "$unit" &
	eventually is "$map_count" pins
	check "one that cannot see them marks them absent" eventually is "0 5 0" kit two "pid_info 20001"
	stop_container
}
