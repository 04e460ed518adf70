{{/* Stops rendering at values that would give a pod that crashes or publishes nothing. */}}
{{- define "bridge.check" -}}
{{- $gpu := .Values.bridges.gpu -}}
{{- if ne (toString .Values.hostPID) "true" -}}
{{- fail "hostPID must be true: outside the host's PID namespace the NVIDIA driver hides the GPUs' processes" -}}
{{- end -}}
{{- if not (has $gpu.accessMode (list "toolkit-env" "hostpath" "device-plugin")) -}}
{{- fail (printf "bridges.gpu.accessMode cannot be %q: use toolkit-env, hostpath or device-plugin" (toString $gpu.accessMode)) -}}
{{- end -}}
{{- if not (regexMatch "^(([0-9]+\\.?[0-9]*|\\.[0-9]+)(ns|us|µs|ms|s|m|h))+$" (toString $gpu.pollInterval)) -}}
{{- fail (printf "bridges.gpu.pollInterval cannot be %q: use a number and a unit, such as 100ms" (toString $gpu.pollInterval)) -}}
{{- end -}}
{{- if not (has (lower (toString $gpu.logLevel)) (list "debug" "info" "warn" "warning" "error")) -}}
{{- fail (printf "bridges.gpu.logLevel cannot be %q: use debug, info, warn or error" (toString $gpu.logLevel)) -}}
{{- end -}}
{{- if not (has (toString (dig "rollingUpdate" "maxSurge" 0 (default dict .Values.updateStrategy))) (list "0" "0%")) -}}
{{- fail "updateStrategy.rollingUpdate.maxSurge must be 0: a node has one writer, so the new pod could not start beside the old one" -}}
{{- end -}}
{{- end -}}
