{{- $gpu := .Values.bridges.gpu }}
{{- if not (has (toString $gpu.enabled) (list "true" "false")) }}
{{- fail (printf "bridges.gpu.enabled cannot be %q: use true or false" (toString $gpu.enabled)) }}
{{- end }}
{{- if eq (toString $gpu.enabled) "true" }}
{{- include "bridge.check" . }}
{{- $resources := deepCopy (default dict $gpu.resources) }}
{{- if eq $gpu.accessMode "device-plugin" }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}
{{- end }}
{{- $env := default list $gpu.additionalEnv }}
{{- if eq $gpu.accessMode "toolkit-env" }}
{{- $env = concat (list (dict "name" "NVIDIA_VISIBLE_DEVICES" "value" "all") (dict "name" "NVIDIA_DRIVER_CAPABILITIES" "value" "utility")) $env }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: {{ .Chart.Name }}
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .Release.Service }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Chart.Name }}
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  # A node has one writer, so the old pod must end before the new one starts.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Chart.Name }}
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      {{- range $key := list "runtimeClassName" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with index $.Values $key }}
      {{- toYaml (dict $key .) | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: gpu-ebpf-bridge
          image: "{{ $gpu.image.repository }}:{{ $gpu.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ $gpu.image.pullPolicy }}
          args:
            - --mode=real
            - --pin-dir=/sys/fs/bpf
            - --poll-interval={{ $gpu.pollInterval }}
            - --log-level={{ $gpu.logLevel }}
            - --keep-pins=true
            - --idle-if-no-gpu
            {{- if eq $gpu.accessMode "hostpath" }}
            - --host-path=/host
            - --symlink-nvidia-devs
            {{- end }}
          {{- with $env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            privileged: true
          startupProbe:
            exec:
              command: [/usr/bin/gpu-ebpf-bridge, --health]
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            exec:
              command: [/usr/bin/gpu-ebpf-bridge, --health]
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 3
          volumeMounts:
            - name: bpffs
              mountPath: /sys/fs/bpf
            {{- if eq $gpu.accessMode "hostpath" }}
            - name: host-dev
              mountPath: /host/dev
            - name: host-usr
              mountPath: /host/usr
              readOnly: true
            {{- end }}
      volumes:
        - name: bpffs
          hostPath:
            path: /sys/fs/bpf
        {{- if eq $gpu.accessMode "hostpath" }}
        - name: host-dev
          hostPath:
            path: /dev
        - name: host-usr
          hostPath:
            path: /usr
        {{- end }}
{{- end }}
