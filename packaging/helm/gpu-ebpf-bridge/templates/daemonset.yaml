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
{{- $env = include "bridge.toolkitEnv" $env | fromYamlArray }}
{{- end }}
{{- $extraArgs := include "bridge.extraArgs" $gpu | fromYamlArray }}
{{- $allocationDirs := include "bridge.allocationDirs" $gpu | fromYaml }}
{{- $metrics := default dict $gpu.metrics }}
{{- $stateDir := dig "stateDir" "/var/lib/gpu-ebpf-bridge" $gpu }}
{{- $stalls := default dict $gpu.stalls }}
{{- $image := printf "%s:%v" $gpu.image.repository ($gpu.image.tag | default .Chart.AppVersion) }}
{{- $selector := dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name }}
{{- $release := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service }}
{{- $strategy := default dict .Values.updateStrategy }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $selector $release (default dict .Values.commonLabels) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  updateStrategy:
    {{- if eq (default "" $strategy.type) "OnDelete" }}
    type: OnDelete
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: {{ dig "rollingUpdate" "maxUnavailable" "10%" $strategy }}
    {{- end }}
  template:
    metadata:
      labels: {{- merge dict $selector (default dict .Values.podLabels) (default dict .Values.commonLabels) | toYaml | nindent 8 }}
      {{- $default := ternary (dict "kubectl.kubernetes.io/default-container" "gpu-ebpf-bridge") dict (default false (or $metrics.enabled $stalls.enabled)) }}
      {{- with merge dict (default dict .Values.podAnnotations) $default }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      {{- range $key := list "runtimeClassName" "priorityClassName" "serviceAccountName" "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with index $.Values $key }}
      {{- toYaml (dict $key .) | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: gpu-ebpf-bridge
          image: {{ $image | quote }}
          imagePullPolicy: {{ $gpu.image.pullPolicy }}
          args:
            - --mode=real
            - --pin-dir=/sys/fs/bpf
            - --poll-interval={{ $gpu.pollInterval }}
            - --log-level={{ $gpu.logLevel }}
            - --keep-pins=true
            - --idle-if-no-gpu
            {{- if $stateDir }}
            - --state-dir=/state
            {{- end }}
            {{- if eq $gpu.accessMode "hostpath" }}
            - --host-path=/host
            - --symlink-nvidia-devs
            {{- end }}
            {{- with $extraArgs }}
            {{- toYaml . | nindent 12 }}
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
              command: {{ concat (list "/usr/bin/gpu-ebpf-bridge" "--health") $extraArgs | toJson }}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            exec:
              command: {{ concat (list "/usr/bin/gpu-ebpf-bridge" "--health") $extraArgs | toJson }}
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 3
          {{- if ne (toString $gpu.readinessProbe) "false" }}
          readinessProbe:
            exec:
              command: {{ concat (list "/usr/bin/gpu-ebpf-bridge" "--ready") $extraArgs | toJson }}
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 3
          {{- end }}
          volumeMounts:
            - name: bpffs
              mountPath: /sys/fs/bpf
            {{- if eq $gpu.accessMode "hostpath" }}
            # All of it, because a driver's directory may not exist yet, and on a read-only node cannot be created.
            - name: host
              mountPath: /host
              readOnly: true
              mountPropagation: {{ default "HostToContainer" $gpu.hostMountPropagation }}
            {{- end }}
            {{- range $name, $path := $allocationDirs }}
            - {name: {{ $name }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            {{- if $stateDir }}
            - {name: state, mountPath: /state}
            {{- end }}
            {{- if $stalls.enabled }}
            - {name: stalls, mountPath: /run/gpu-stalls, readOnly: true}
            {{- end }}
            {{- with $gpu.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if $metrics.enabled }}
        {{- include "bridge.metricsContainer" (dict "gpu" $gpu "image" $image "extraArgs" $extraArgs) | nindent 8 }}
        {{- end }}
        {{- if $stalls.enabled }}
        {{- include "bridge.stallsContainer" (dict "gpu" $gpu "image" $image "extraArgs" $extraArgs "hasMetrics" $metrics.enabled) | nindent 8 }}
        {{- end }}
      volumes:
        - name: bpffs
          hostPath:
            path: /sys/fs/bpf
        {{- if eq $gpu.accessMode "hostpath" }}
        - name: host
          hostPath:
            path: /
        {{- end }}
        {{- if $metrics.enabled }}
        {{- include "bridge.metricsVolumes" $metrics | nindent 8 }}
        {{- else if $stalls.enabled }}
        - {name: pod-logs, hostPath: {path: /var/log/pods}}
        {{- end }}
        {{- if $stalls.enabled }}
        - {name: stalls, hostPath: {path: /run/gpu-stalls, type: DirectoryOrCreate}}
        {{- end }}
        {{- range $name, $path := $allocationDirs }}
        - {name: {{ $name }}, hostPath: {path: {{ quote $path }}}}
        {{- end }}
        {{- with $stateDir }}
        - {name: state, hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
