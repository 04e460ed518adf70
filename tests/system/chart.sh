#!/bin/bash
# What the Helm chart renders, and what it refuses to.
. tests/system/host.sh
helm=$(find_helm)
mode=--set=bridges.gpu.accessMode
common="--mode=real --pin-dir=/sys/fs/bpf --poll-interval=100ms --log-level=info --keep-pins=true --idle-if-no-gpu --state-dir=/state"
summary='[.containers[0] | (.args | join(" ")), .env, .resources, [.volumeMounts[:-1][] | [.mountPath, .readOnly]]]'

check "helm lint" "$helm" lint --quiet --strict "packaging/helm/$name"
check "the default image is the one that is built" is "localhost/$name:$version" pod '.containers[0].image'
check "it is privileged, sees host PIDs, and is probed with --health" is '[true,true,"--health"]' \
	pod '[.hostPID, .containers[0].securityContext.privileged, .containers[0].livenessProbe.exec.command[1]]'
check "toolkit-env" is '["'"$common"'",[{"name":"NVIDIA_DRIVER_CAPABILITIES","value":"utility"},{"name":"NVIDIA_MIG_MONITOR_DEVICES","value":"all"},{"name":"NVIDIA_VISIBLE_DEVICES","value":"all"}],null,[["/sys/fs/bpf",null]]]' \
	pod "$summary"
check "hostpath" is '["'"$common"' --host-path=/host --symlink-nvidia-devs",null,null,[["/sys/fs/bpf",null],["/host",true]]]' \
	pod "$summary" "$mode=hostpath"
check "device-plugin, beside the user's limits" is '["'"$common"'",null,{"limits":{"memory":"64Mi","nvidia.com/gpu":1}},[["/sys/fs/bpf",null]]]' \
	pod "$summary" "$mode=device-plugin" --set=bridges.gpu.resources.limits.memory=64Mi
check "the state is kept on the node" is '["/state",{"path":"/var/lib/gpu-ebpf-bridge","type":"DirectoryOrCreate"}]' \
	pod '[.containers[0].volumeMounts[-1].mountPath, .volumes[-1].hostPath]'
check "  unless that is turned off" is '["--idle-if-no-gpu","bpffs"]' \
	pod '[.containers[0].args[-1], .volumes[-1].name]' --set=bridges.gpu.stateDir=
check "scheduling values are passed on" is '["nvidia",{"pool":"gpu"},[{"operator":"Exists"}]]' \
	pod '[.runtimeClassName, .nodeSelector, .tolerations]' --set='runtimeClassName=nvidia,nodeSelector.pool=gpu,tolerations[0].operator=Exists'
check "readiness has a probe of its own" is --ready pod '.containers[0].readinessProbe.exec.command[1]'
check "  which can be left out" is null pod '.containers[0].readinessProbe' --set=bridges.gpu.readinessProbe=false
check "the GPU Operator's values" is '[{"nvidia.com/gpu.deploy.client":"true"},"/","HostToContainer"]' \
	pod '[.nodeSelector, .volumes[1].hostPath.path, .containers[0].volumeMounts[1].mountPropagation]' \
	--values "packaging/helm/$name/values-gpu-operator.yaml"
check "a variable of the user's replaces the chart's" is '["gpu-0"]' \
	pod '[.containers[0].env[] | select(.name == "NVIDIA_MIG_MONITOR_DEVICES") | .value]' \
	--set='bridges.gpu.additionalEnv[0].name=NVIDIA_MIG_MONITOR_DEVICES,bridges.gpu.additionalEnv[0].value=gpu-0'
check "extra arguments reach the daemon and the probes" is '["--pin-dir=/sys/fs/bpf/a"]' \
	pod '.containers[0] | [.args[-1], ((.startupProbe, .livenessProbe, .readinessProbe) | .exec.command[-1])] | unique' \
	--set='bridges.gpu.extraArgs={--pin-dir=/sys/fs/bpf/a}'
check "the values for flags reach them too" is '["--ready","--vendors=amd,intel","--drm-clients","--profiling=false","--pin-group=4000000"]' \
	pod '.containers[0].readinessProbe.exec.command[1:]' \
	--set-json='bridges.gpu={"vendors":["amd","intel"],"drmClients":true,"profiling":false,"pinGroup":4000000}'
check "the Prometheus file gets a container" is '["--output=/textfile/gpu-ebpf-bridge.prom","/prom"]' \
	pod '[.containers[1].args[-1], .volumes[1].hostPath.path]' --set=bridges.gpu.metrics.enabled=true,bridges.gpu.metrics.directory=/prom
check "gpu-stalls gets a container, with the pin directory alone of the daemon's flags" \
	is '["--save","--every=3m","--metrics=/textfile/gpu-stalls.prom","--pin-dir=/sys/fs/bpf/a"]' pod '.containers[2].args' \
	--set=bridges.gpu.{stalls,metrics}.enabled=true --set='bridges.gpu.extraArgs={--drm-clients,--pin-dir=/sys/fs/bpf/a}'
check "  and without metrics still has a volume for each mount" is '[]' \
	pod '[.containers[].volumeMounts[].name] - [.volumes[].name]' --set=bridges.gpu.stalls.enabled=true
mounts='[.containers[0].volumeMounts[1:-1][] | [.mountPath, .readOnly]]' allocations=--set=bridges.gpu.allocations
check "allocations mount two folders, read-only" is '[["/var/lib/kubelet/device-plugins",true],["/var/log/pods",true]]' \
	pod "$mounts" "$allocations.enabled=true"
check "  and with DRA all of kubelet's, wherever that is" is '["--kubelet-dir=/k","/var/lib/kubelet/device-plugins","/k"]' \
	pod '[.containers[0].args[-1], .volumes[1,2].hostPath.path]' "$allocations".{enabled=true,dra=true,kubeletDir=/k/}
check "  but nothing more with hostpath" is '[["/host",true]]' pod "$mounts" "$allocations.enabled=true" "$mode=hostpath"
check "the kernel log can be turned off" is --kernel-log=none pod '.containers[0].args[-1]' --set=bridges.gpu.kernelLog=false
check "extra volumes, affinity, priority and account" is '["x","/x",{"nodeAffinity":{}},"high","me"]' \
	pod '[.volumes[-1].name, .containers[0].volumeMounts[-1].mountPath, .affinity, .priorityClassName, .serviceAccountName]' \
	--set-json='extraVolumes=[{"name":"x"}],bridges.gpu.extraVolumeMounts=[{"name":"x","mountPath":"/x"}],affinity={"nodeAffinity":{}}' \
	--set=priorityClassName=high,serviceAccountName=me
check "labels and annotations are added, and cannot break the selector" is '["a","a","b","c","'"$name"'"]' \
	daemon_set '[.metadata.labels.all, (.spec.template.metadata | .labels.all, .labels.pod, .annotations.note, .labels["app.kubernetes.io/name"])]' \
	--set='commonLabels.all=a,podLabels.pod=b,podAnnotations.note=c,podLabels.app\.kubernetes\.io/name=other'
check "the update strategy" is '{"type":"RollingUpdate","rollingUpdate":{"maxSurge":0,"maxUnavailable":3}}' \
	daemon_set .spec.updateStrategy --set=updateStrategy.rollingUpdate.maxUnavailable=3
check "  may be OnDelete" is '{"type":"OnDelete"}' daemon_set .spec.updateStrategy --set=updateStrategy.type=OnDelete

# That is all that `helm upgrade --reuse-values` gives the new templates.
cp -r "packaging/helm/$name" "$work/reused"
git -c safe.directory="$PWD" show "81bf304:packaging/helm/$name/values.yaml" >"$work/reused/values.yaml"
check "the first release's values alone render the same, but for the tolerations" is "$(render "$mode=hostpath,tolerations=null")" \
	"$helm" template bridge "$work/reused" "$mode=hostpath,tolerations=null"

check "disabled renders nothing" is "" render --set=bridges.gpu.enabled=false,hostPID=false
for refusal in "hostPID=false:hostPID must be true" "bridges.gpu.accessMode=magic:use toolkit-env, hostpath or device-plugin" \
	"bridges.gpu.pollInterval=100:such as 100ms" "bridges.gpu.logLevel=loud:use debug" "bridges.gpu.enabled=maybe:true or false" \
	"updateStrategy.rollingUpdate.maxSurge=1:one writer" "bridges.gpu.extraArgs=--keep-pins:extraArgs.*array" \
	"podAnnotations.port=9400:port.*string" "bridges.gpu.pinGroup=video:pinGroup" "bridges.gpu.vendors={ati}:amd"; do
	check "${refusal%%:*} is refused" fails render --set="${refusal%%:*}"
	check "  with the reason" says "${refusal#*:}" render --set="${refusal%%:*}"
done
