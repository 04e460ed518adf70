{{/* The given variables, after those for the toolkit that they do not replace. Helm 4 refuses a name given twice. */}}
{{- define "bridge.toolkitEnv" -}}
{{- $given := list -}}
{{- range . }}{{ $given = append $given .name }}{{ end -}}
{{- $own := dict "NVIDIA_VISIBLE_DEVICES" "all" "NVIDIA_DRIVER_CAPABILITIES" "utility" "NVIDIA_MIG_MONITOR_DEVICES" "all" -}}
{{- $env := list -}}
{{- range $name, $value := $own -}}
{{- if not (has $name $given) }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end -}}
{{- end -}}
{{- concat $env . | toYaml -}}
{{- end -}}
