#!/bin/bash
# What the Helm chart renders, and what it refuses to.
. tests/system/host.sh
helm=$(find_helm)
mode=--set=bridges.gpu.accessMode
common="--mode=real --pin-dir=/sys/fs/bpf --poll-interval=100ms --log-level=info --keep-pins=true --idle-if-no-gpu"
summary='[.containers[0] | (.args | join(" ")), .env, .resources, [.volumeMounts[] | [.mountPath, .readOnly]]]'

check "helm lint" "$helm" lint --quiet --strict "packaging/helm/$name"
check "the default image is the one that is built" is "localhost/$name:$version" pod '.containers[0].image'
check "it is privileged, sees host PIDs, and is probed with --health" is '[true,true,"--health"]' \
	pod '[.hostPID, .containers[0].securityContext.privileged, .containers[0].livenessProbe.exec.command[1]]'
check "toolkit-env" is '["'"$common"'",[{"name":"NVIDIA_VISIBLE_DEVICES","value":"all"},{"name":"NVIDIA_DRIVER_CAPABILITIES","value":"utility"}],null,[["/sys/fs/bpf",null]]]' \
	pod "$summary"
check "hostpath" is '["'"$common"' --host-path=/host --symlink-nvidia-devs",null,null,[["/sys/fs/bpf",null],["/host/dev",null],["/host/usr",true]]]' \
	pod "$summary" "$mode=hostpath"
check "device-plugin, beside the user's limits" is '["'"$common"'",null,{"limits":{"memory":"64Mi","nvidia.com/gpu":1}},[["/sys/fs/bpf",null]]]' \
	pod "$summary" "$mode=device-plugin" --set=bridges.gpu.resources.limits.memory=64Mi
check "scheduling values are passed on" is '["nvidia",{"pool":"gpu"},[{"operator":"Exists"}]]' \
	pod '[.runtimeClassName, .nodeSelector, .tolerations]' --set='runtimeClassName=nvidia,nodeSelector.pool=gpu,tolerations[0].operator=Exists'
check "disabled renders nothing" is "" render --set=bridges.gpu.enabled=false,hostPID=false
for refusal in "hostPID=false:hostPID must be true" "bridges.gpu.accessMode=magic:use toolkit-env, hostpath or device-plugin" \
	"bridges.gpu.pollInterval=100:such as 100ms" "bridges.gpu.logLevel=loud:use debug" "bridges.gpu.enabled=maybe:true or false"; do
	check "${refusal%%:*} is refused" fails render --set="${refusal%%:*}"
	check "  with the reason" says "${refusal#*:}" render --set="${refusal%%:*}"
done
