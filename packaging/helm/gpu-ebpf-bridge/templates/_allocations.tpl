{{- define "bridge.kubeletDir" -}}
{{- dig "kubeletDir" "/var/lib/kubelet" (default dict .allocations) | clean -}}
{{- end -}}

{{/* The node's directories that say which pod has which GPU, by volume name. Each is mounted at its own path. */}}
{{- define "bridge.allocationDirs" -}}
{{- $allocations := default dict .allocations -}}
{{- $kubeletDir := include "bridge.kubeletDir" . -}}
{{- if and $allocations.enabled (ne .accessMode "hostpath") -}}
{{- /* Kubelet keeps the device plugins there, wherever its own directory is. */ -}}
{{- if not (and $allocations.dra (eq $kubeletDir "/var/lib/kubelet")) }}
device-plugins: /var/lib/kubelet/device-plugins
{{- end }}
{{- if $allocations.dra }}
kubelet: {{ quote $kubeletDir }}
{{- end }}
pod-names: /var/log/pods
{{- end -}}
{{- end -}}
