# The names are those of Inspektor Gadget's chart.
bridges:
  gpu:
    enabled: true
    # How the pod reaches the driver:
    #   toolkit-env    the NVIDIA Container Toolkit injects it; no GPU is reserved
    #   hostpath       the host's /dev and /usr are mounted; needs no toolkit
    #   device-plugin  one GPU is reserved, and the bridge may see only that one
    accessMode: toolkit-env
    image:
      # No image is published. This is the name that `make gpu-ebpf-bridge-container` gives it; push it to your registry.
      repository: localhost/gpu-ebpf-bridge
      # Empty means the chart's appVersion.
      tag: ""
      pullPolicy: IfNotPresent
    pollInterval: 100ms
    logLevel: info
    resources: {}
    additionalEnv: []

# Required: the maps are keyed by host PID.
hostPID: true
# Where the toolkit is not the default runtime, for example "nvidia".
runtimeClassName: ""
imagePullSecrets: []
nodeSelector: {}
tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
