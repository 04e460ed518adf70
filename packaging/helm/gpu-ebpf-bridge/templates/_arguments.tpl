{{/* The flags that the daemon and its tools all get. A value at its default adds none. */}}
{{- define "bridge.extraArgs" -}}
{{- with .vendors }}
- --vendors={{ join "," . }}
{{- end }}
{{- if .drmClients }}
- --drm-clients
{{- end }}
{{- if eq (toString .profiling) "false" }}
- --profiling=false
{{- end }}
{{- if eq (toString .kernelLog) "false" }}
- --kernel-log=none
{{- end }}
{{- if ne (include "bridge.kubeletDir" .) "/var/lib/kubelet" }}
- --kubelet-dir={{ include "bridge.kubeletDir" . }}
{{- end }}
{{- with .pinGroup }}
- --pin-group={{ int64 . }}
{{- end }}
{{- range .extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
