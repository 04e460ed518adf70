# The guest has no GPU to put on its PCI bus, so the pod is shown a folder instead.
extraVolumes:
  - {name: pci, hostPath: {path: /run/pci, type: DirectoryOrCreate}}
bridges:
  gpu:
    extraVolumeMounts:
      - {name: pci, mountPath: /sys/bus/pci/devices}
    metrics: {enabled: true, directory: /run/textfile, refresh: 2s}
