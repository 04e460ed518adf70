{{/* The container that writes the Prometheus file, and its volumes. */}}
{{- define "bridge.metricsContainer" -}}
- name: metrics
  image: {{ quote .image }}
  imagePullPolicy: {{ .gpu.image.pullPolicy }}
  args:
    - --watch
    - --format=prometheus
    - --refresh={{ default "15s" .gpu.metrics.refresh }}
    - --output=/textfile/gpu-ebpf-bridge.prom
    {{- range .extraArgs }}
    - {{ quote . }}
    {{- end }}
  {{- with .gpu.metrics.resources }}
  resources: {{- toYaml . | nindent 4 }}
  {{- end }}
  securityContext:
    privileged: true
  volumeMounts:
    - {name: bpffs, mountPath: /sys/fs/bpf}
    - {name: textfile, mountPath: /textfile}
    # The names of its entries are those of the pods.
    - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
{{- end -}}

{{- define "bridge.metricsVolumes" -}}
- name: textfile
  hostPath:
    path: {{ required "bridges.gpu.metrics.directory must be node_exporter's textfile directory" .directory | quote }}
    type: DirectoryOrCreate
- name: pod-logs
  hostPath:
    path: /var/log/pods
{{- end -}}
