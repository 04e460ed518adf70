{{/* The flags that the daemon and its tools all get. A value at its default adds none, so that older images still start. */}}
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
{{- with .pinGroup }}
- --pin-group={{ int64 . }}
{{- end }}
{{- range .extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
