#!/bin/bash
# The image under podman, with the arguments and mounts that the chart renders for hostpath mode.
. tests/system/host.sh
podman=(podman --root "$work/storage" --runroot "$work/run" --tmpdir "$work/tmp" --storage-driver vfs --runtime crun
	--cgroup-manager cgroupfs --events-backend none)
host=$work/host
mkdir -p "$host"/{dev,usr/lib64,sys/fs/bpf,var/lib/gpu-ebpf-bridge}
mount -t bpf bpf "$host/sys/fs/bpf"
finish() {
	"${podman[@]}" rm --all --force --time 0 >/dev/null
	umount "$host/sys/fs/bpf"
	rm -rf "$work"
}
trap finish EXIT
# crun refuses a hybrid cgroup layout even when it is to make no cgroup. This hides it in this namespace only.
if [[ -d /sys/fs/cgroup/unified ]]; then mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup; fi

hostpath=--set=bridges.gpu.accessMode=hostpath
image=$(pod '.containers[0].image')
mapfile -t arguments < <(pod '.containers[0].args[]' "$hostpath")
mapfile -t probe < <(pod '.containers[0].livenessProbe.exec.command[]')
# shellcheck disable=SC2016 # jq's variables
mapfile -t mounts < <(pod '.volumes[] as $volume | .containers[0].volumeMounts[] | select(.name == $volume.name) |
	"--volume='"$host"'\($volume.hostPath.path):\(.mountPath)\(if .readOnly then ":ro" else "" end)"' "$hostpath")
# Without hostPID, which podman allows only if it may make cgroups. The guests cover that half.
run=("${podman[@]}" run --pull never --cgroups disabled --network none --privileged --ulimit nofile=1024 --ulimit nproc=1024 "${mounts[@]}")
"${podman[@]}" load --quiet --input "$image_archive" >/dev/null

start() { "${run[@]}" --detach --replace --name bridge "$image" "${arguments[@]}" >/dev/null; }
stop() { "${podman[@]}" kill --signal TERM bridge >/dev/null && "${podman[@]}" wait bridge; }
health() { "${run[@]}" --rm --entrypoint "${probe[0]}" "$image" "${probe[@]:1}"; }

check "with no arguments it runs --mode=real" says "libnvidia-ml.so.1 not found.*--idle-if-no-gpu" "${run[@]}" --rm "$image"
check "the command is on its PATH, as kubectl debug needs" is "$name $version" "${run[@]}" --rm --entrypoint $name "$image" --version
start
check "with no driver it waits" eventually says "waiting for a GPU" "${podman[@]}" logs bridge
check "  and its probe passes" says "^healthy: waiting" health
check "  and it pins nothing" is 0 pins "$host"
check "  and it exits 0 on SIGTERM" is 0 stop

cp "$built"/nvidia-535/usr/lib/*/nvidia/current/libnvidia-ml.so.1 "$host/usr/lib64"
check "NVIDIA's own library loads in the image" says "driver not loaded" "${run[@]}" --rm "$image" --mode=real --host-path=/host

cp "$built/simulator.so" "$host/usr/lib64/libnvidia-ml.so.1"
printf 'gpu sm=73\nprocess pid=%s memory=4242\n' $$ >"$host/usr/lib64/scenario"
# A privileged container has this machine's own nodes already, so this one has a name that no machine has.
touch "$host/dev/nvidia-test"
start
check "it finds the simulator under /host" eventually says "loaded /host/usr/lib64/libnvidia-ml.so.1" "${podman[@]}" logs bridge
pid=$("${podman[@]}" inspect --format '{{.State.Pid}}' bridge)
check "  and links the device nodes" is /host/dev/nvidia-test readlink "/proc/$pid/root/dev/nvidia-test"
check "  and its probe passes" eventually says "^healthy: fresh" health
check "  and a second container is turned away" says "another $name .PID 1" "${run[@]}" --rm "$image" "${arguments[@]}"

start_gadget exec "$built/consumer" "$built/gadget.bpf.o" "$host/sys/fs/bpf"
check "a gadget on the host reads the device" says "^[0-9]+ 73 20 " ask "device 0"
check "  and the process" says "^0 4242 " ask "process $$"
check "SIGTERM exits 0" is 0 stop
check "  and keeps the pins" is "$map_count" pins "$host"
echo "gpu sm=74" >"$host/usr/lib64/scenario"
start 3<&- 4>&-
check "the gadget survives a rollout" eventually says "^[0-9]+ 74 20 " ask "device 0"
