#!/bin/bash
# The chart in a real cluster. The control plane runs here, in namespaces of its own, and the node is a guest.
. tests/system/host.sh
. tests/system/cluster/control-plane.sh
. tests/system/cluster/node.sh
helm=$(find_helm)

if (($$ != 1)); then
	fetch_kubernetes
	fetch_node_software
	# Nothing inside can reach the network, or outlive the suite.
	unshare --net --pid --fork --kill-child --mount-proc "$0"
	exit
fi
start_control_plane
start_node
patience=400 eventually is True kubectl get node node --output='jsonpath={.status.conditions[?(@.type=="Ready")].status}'
patience=150

install_chart() {
	"$helm" upgrade --install bridge "packaging/helm/$name" --namespace gpu --values "packaging/helm/$name/values-gpu-operator.yaml" \
		--values tests/system/cluster/values.yaml "$@" >"$work/helm.log" 2>&1 || { cat "$work/helm.log" && false; }
}
# usage: bridge JSONPATH
bridge() { kubectl get pods --namespace gpu --selector "app.kubernetes.io/name=$name" --output="jsonpath={.items[*]$1}"; }
ready() { bridge '.status.containerStatuses[0].ready'; }
log() { kubectl logs --namespace gpu daemonset/bridge; }
# usage: in_bridge FLAG...
in_bridge() { kubectl exec --namespace gpu daemonset/bridge -- $name "$@"; }
operator_label() { kubectl label --overwrite node node "nvidia.com/gpu.deploy.client=$1" >/dev/null; }
# usage: gadget_reads SM_UTILIZATION
gadget_reads() { eventually says "^1 1 .* $1 20 " eval 'ask meta; ask "device 0"'; }

check "the API server accepts the default values" \
	is daemonset.apps/bridge kubectl apply --dry-run=server --output=name --filename=<(render)
kubectl create namespace gpu >/dev/null
kubectl label namespace gpu pod-security.kubernetes.io/enforce=baseline >/dev/null
operator_label true
check "the chart installs with the GPU Operator's values" install_chart
check "  and baseline Pod Security refuses its pod" eventually says "violates PodSecurity" kubectl get events --namespace gpu
kubectl label --overwrite namespace gpu pod-security.kubernetes.io/enforce=privileged >/dev/null
# Nothing below can pass without it. The node's log is $cache/node.results.
eventually says Running bridge .status.phase
check "on a node with no GPU the pod is ready" eventually is true ready
check "  and waits" eventually says "waiting for a GPU" log
on_node plug_in_gpu
check "with a GPU but no driver it is not ready" eventually is false ready
check "  but alive" says "^healthy: waiting" in_bridge --health

on_node mount_driver /run/nvidia/driver usr/lib/x86_64-linux-gnu "gpu sm=71"
check "the Operator's driver comes late, and the pod gets ready" eventually is true ready
check "  by loading it from the host" says "loaded /host/run/nvidia/driver/usr/lib" log
check "  and linking its device nodes" eventually is /host/run/nvidia/driver/dev/nvidiactl on_node bridge_link /dev/nvidiactl
check "  without a restart" is 0 bridge '.status.containerStatuses[0].restartCount'
start_gadget on_node_interactively consumer gadget
check "a gadget on the node reads the device" gadget_reads 71

kubectl apply --filename=tests/system/cluster/trainer.yaml >/dev/null
eventually says '^[0-9]+$' on_node trainer_pid
trainer=$(on_node trainer_pid)
on_node scenario "process pid=$trainer memory=4242 sm=9"
check "a gadget reads another pod's process" eventually says "^[0-9]+ 4242 9 " ask "process $trainer"
check "  under that container's cgroup" eventually says "^loaded.$(on_node cgroup_id "$trainer") 4242 " \
	on_node kit "pid_info $trainer"
check "  and the bridge's pod shows it" says "pid $trainer\].*UsedGpuMemoryTotal:4242" in_bridge --dump
check "  and --workloads names its pod" eventually says "default/trainer" in_bridge --workloads --host-path=/host
check "  as does the Prometheus file" eventually says 'pod_name="trainer"' on_node cat /run/textfile/gpu-ebpf-bridge.prom
check "  and the pod reads the kernel's log" says '"kernel_log_state": 1' in_bridge --dump --format=json

# usage: sleeper JQ_FILTER
sleeper() { in_bridge --workloads --format=json | jq -c ".workloads[] | select(.name == \"default/sleeper\") | $1"; }
on_node start_device_plugin GPU-51a1a7ed-0000-4000-8000-000000000000
kubectl apply --filename=tests/system/cluster/sleeper.yaml >/dev/null
check "the kubelet gives a GPU to a pod that never opens it" eventually is "[[0],0,true]" sleeper '[.allocated_gpus, .held_ns, .unused_ns > 5e9]'
check "  and the trainer is seen to have no allocation" says "Without an allocation: pod default/trainer" in_bridge --workloads
kubectl delete --filename=tests/system/cluster/sleeper.yaml >/dev/null
check "  and the allocation ends with the pod" eventually is "[]" sleeper .allocated_gpus
check "  whose report outlasts it" says "Its GPU was never used" in_bridge --report=default/sleeper

check "a rollout works" install_chart --set=bridges.gpu.pollInterval=150ms
check "  and a new pod takes over" eventually says "every 150ms" log
on_node scenario "gpu sm=72"
check "  and the same gadget reads on" gadget_reads 72

operator_label paused-for-driver-upgrade
check "the Operator's label takes the pod away" eventually is "" bridge .metadata.name
check "  and nothing holds the driver" is "" on_node umount /run/nvidia/driver
on_node mount_driver /run/nvidia/driver usr/lib/x86_64-linux-gnu "gpu sm=73"
operator_label true
check "  and the same gadget reads from the new one" gadget_reads 73

pod_name=$(bridge .metadata.name)
on_node scenario "fault call=nvml code=9"
check "a driver that goes away leaves the pod waiting" eventually says "^healthy: waiting" in_bridge --health
on_node umount --lazy /run/nvidia/driver
on_node mount_driver /home/kubernetes/bin/nvidia lib64 "gpu sm=74"
check "the driver is replaced by GKE's, and the gadget reads on" gadget_reads 74
check "  in the same pod" says "loaded /host/home/kubernetes/bin/nvidia/lib64" kubectl logs --namespace gpu "$pod_name"
check "  without a restart" is 0 bridge '.status.containerStatuses[0].restartCount'

check "the chart uninstalls" says uninstalled "$helm" uninstall bridge --namespace gpu
check "  and the pod goes" eventually is "" bridge .metadata.name
check "  and the pins stay" is "$map_count" on_node pins
check "  and the gadget sees that they are stale" eventually says "^0 " ask meta

# usage: typed TEXT [SED_SCRIPT]. Runs the block of docs/kubernetes.md that has the text. The node has the image already.
typed() {
	local commands
	commands=$(block docs/kubernetes.md "$1" | sed "/^make \|^podman /d; ${2-}")
	[[ $commands ]] && REGISTRY=localhost VERSION=$version PATH=$kubernetes:${helm%/*}:$PATH bash -ec "$commands" </dev/null
}
check "the manual's helm install works" says "STATUS: deployed" typed "helm install"
check "  and its pod waits for the toolkit's driver" eventually says "waiting for a GPU" kubectl logs --namespace kube-system "daemonset/$name"
"$helm" upgrade "$name" "packaging/helm/$name" --namespace kube-system --reuse-values \
	--set=bridges.gpu.accessMode=hostpath,bridges.gpu.metrics.enabled=true >/dev/null
check "the manual's kubectl exec names a pod" eventually says default/trainer typed "kubectl exec"
check "the manual's label for Pod Security works" says "labeled" typed "kubectl label namespace" s/NAMESPACE/default/
kubectl label node node nvidia.com/gpu.present=true nvidia.com/gpu.deploy.client- >/dev/null
check "the manual's label for an older Operator works" is "node/node labeled" typed "kubectl label nodes"
"$helm" uninstall "$name" --namespace kube-system >/dev/null
eventually says "^0 " ask meta
on_node scenario "gpu sm=75"
typed "kubectl debug" s/NODE/node/ >"$cache/cluster-debug.log" 2>&1 &
check "the manual's kubectl debug feeds the same gadget" gadget_reads 75
