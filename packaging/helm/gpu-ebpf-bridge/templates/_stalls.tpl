{{/* The container that traces every GPU workload every few minutes. */}}
{{- define "bridge.stallsContainer" -}}
- name: stalls
  image: {{ quote .image }}
  imagePullPolicy: {{ .gpu.image.pullPolicy }}
  command: [/usr/bin/gpu-stalls]
  args:
    - --save
    - --every={{ default "3m" .gpu.stalls.every }}
    {{- if .hasMetrics }}
    - --metrics=/textfile/gpu-stalls.prom
    {{- end }}
    {{- /* It takes none of the daemon's other flags. */}}
    {{- $previous := "" }}
    {{- range .extraArgs }}
    {{- if or (regexMatch "^--?pin-dir(=|$)" .) (regexMatch "^--?pin-dir$" $previous) }}
    - {{ quote . }}
    {{- end }}
    {{- $previous = . }}
    {{- end }}
  {{- with .gpu.stalls.resources }}
  resources: {{- toYaml . | nindent 4 }}
  {{- end }}
  securityContext:
    privileged: true
  volumeMounts:
    - {name: bpffs, mountPath: /sys/fs/bpf}
    - {name: stalls, mountPath: /run/gpu-stalls}
    - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
    {{- if .hasMetrics }}
    - {name: textfile, mountPath: /textfile}
    {{- end }}
{{- end -}}
