{{- define "bridge.kubeletDir" -}}
{{- dig "kubeletDir" "/var/lib/kubelet" (default dict .allocations) | clean -}}
{{- end -}}

{{/* The node's directories that say which pod has which GPU, by volume name. Each is mounted at its own path. */}}
{{- define "bridge.allocationDirs" -}}
{{- $allocations := default dict .allocations -}}
{{- if and $allocations.enabled (ne .accessMode "hostpath") -}}
kubelet: {{ printf "%s%s" (include "bridge.kubeletDir" .) (ternary "" "/device-plugins" (default false $allocations.dra)) | quote }}
pod-names: /var/log/pods
{{- end -}}
{{- end -}}
