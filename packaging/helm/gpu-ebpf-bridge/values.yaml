# The names under "bridges" are those of Inspektor Gadget's chart.
bridges:
  gpu:
    enabled: true
    # How the pod reaches the driver:
    #   toolkit-env    the NVIDIA Container Toolkit injects it; no GPU is reserved
    #   hostpath       the host's file system is mounted; needs no toolkit, and finds a driver that comes later
    #   device-plugin  one GPU is reserved, and the bridge may see only that one
    accessMode: toolkit-env
    # For hostpath. None is for nodes whose root is not a shared mount; the pod then misses drivers mounted later.
    hostMountPropagation: HostToContainer
    image:
      # No image is published. This is the name that `make gpu-ebpf-bridge-container` gives it; push it to your registry.
      repository: localhost/gpu-ebpf-bridge
      # Empty means the chart's appVersion.
      tag: ""
      pullPolicy: IfNotPresent
    pollInterval: 100ms
    logLevel: info
    # The folder on the node that keeps totals, faults and the list of GPUs. With "", a reboot forgets the list.
    stateDir: /var/lib/gpu-ebpf-bridge
    # Empty reads every discrete GPU. Any of nvidia, amd and intel, or all, reads those, and their integrated graphics.
    vendors: []
    # Also find the graphics clients of AMD and Intel GPUs.
    drmClients: false
    # Read NVIDIA's profiling counters.
    profiling: true
    # Read GPU errors from the node's /dev/kmsg too. A privileged pod has that device.
    kernelLog: true
    # Mount what tells which pod was given which GPU, read-only. With hostpath it is there already.
    allocations:
      enabled: false
      kubeletDir: /var/lib/kubelet
      # Dynamic resource allocation keeps its state at the top of kubeletDir, so all of that is mounted then.
      dra: false
    # The number of a group on the node whose members may read the maps.
    pinGroup: ""
    # A second container writes gpu-ebpf-bridge.prom there, for node_exporter's textfile collector.
    metrics:
      enabled: false
      directory: /var/lib/node_exporter/textfile_collector
      refresh: 15s
      resources: {}
    # Another container traces every GPU workload for 10 s at a time, for hangs and stragglers. See gpu-stalls.md.
    stalls:
      enabled: false
      every: 3m
      resources: {}
    resources: {}
    # A variable named here replaces the chart's own.
    additionalEnv: []
    # They come last, so they win. The probes get them too.
    extraArgs: []
    extraVolumeMounts: []
    # False makes every live pod ready. An image without --ready needs that.
    readinessProbe: true

# Required: the maps are keyed by host PID.
hostPID: true
# Where the toolkit is not the default runtime, for example "nvidia".
runtimeClassName: ""
priorityClassName: ""
# The bridge never calls the API. This is for admission rules that go by account, such as OpenShift's.
serviceAccountName: ""
imagePullSecrets: []
nodeSelector: {}
affinity: {}
tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
  - key: amd.com/gpu
    operator: Exists
    effect: NoSchedule
extraVolumes: []

# On the DaemonSet and its pods.
commonLabels: {}
podLabels: {}
podAnnotations: {}

# A node has one writer, so the old pod must end before the new one starts: maxSurge stays 0.
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
