# For nodes under NVIDIA's GPU Operator: helm install ... --values values-gpu-operator.yaml

bridges:
  gpu:
    # Finds the driver in /run/nvidia/driver or on the host, whichever runtime is the default, and whenever it comes.
    accessMode: hostpath

# An open NVML session blocks a driver upgrade and a change of MIG layout, and neither evicts DaemonSets. From v26.7
# the Operator puts this label on GPU nodes and changes it while it works, which takes the pod away for that time.
# docs/kubernetes.md says what older versions need.
nodeSelector:
  nvidia.com/gpu.deploy.client: "true"
