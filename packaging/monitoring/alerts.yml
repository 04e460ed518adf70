# Prometheus alerts on the metrics of gpu-ebpf-bridge. The thresholds are a start: see monitoring.md.
groups:
  - name: gpu-ebpf-bridge
    rules:
      - alert: GpuBridgeStale
        expr: gpu_bridge_fresh == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no fresh GPU data. Run gpu-ebpf-bridge --check there."

      - alert: GpuBridgeFileFrozen
        expr: time() - gpu_bridge_snapshot_timestamp_seconds > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves old GPU metrics. See gpu-ebpf-bridge-metrics.service there."

      # A node that is up had the metrics within the last day, and has none now.
      - alert: GpuBridgeMetricsMissing
        expr: (max_over_time(gpu_bridge_fresh[1d]) unless gpu_bridge_fresh) and on (job, instance) up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost its GPU metrics. See gpu-ebpf-bridge-metrics.timer there."

      - alert: GpuBridgeMockData
        expr: gpu_bridge_mock == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The GPU metrics of {{ $labels.instance }} are made up. Run the bridge with --mode=real."

      - alert: GpuUnfit
        expr: gpu_bridge_gpu_health{state!~"ok|unknown"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }}: {{ $labels.state }}. Run gpu-ebpf-bridge --gpu-health there."

      - alert: GpuNodeUnfit
        expr: gpu_bridge_node_health{state="unfit"} == 1 unless on (job, instance) gpu_bridge_gpu_health{state!~"ok|unknown"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The GPUs of {{ $labels.instance }} are unfit. Run gpu-ebpf-bridge --gpu-health there."

      - alert: GpuUnreadable
        expr: gpu_bridge_gpu_health{state="unknown"} == 1 unless on (job, instance) gpu_bridge_fresh == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} cannot be read. Run gpu-ebpf-bridge --check there."

      - alert: GpuWarning
        expr: gpu_bridge_gpu_warning == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }}: {{ $labels.cause }}. Run gpu-ebpf-bridge --gpu-health there."

      - alert: GpuTooHot
        expr: avg_over_time(gpu_bridge_gpu_throttled{reason=~".w-thermal"}[10m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is slowed down by heat. Check its cooling."

      - alert: GpuBusyWithFewSms
        expr: gpu_bridge_gpu_utilization_ratio > 0.9 and gpu_bridge_gpu_sm_active_ratio < 0.1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} looks busy, but under a tenth of it works."

      - alert: GpuWorkloadIdle
        expr: gpu_bridge_workload_idle_seconds > 1800
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} has left its GPUs idle for over 30 minutes."

      # Only time that was seen busy or seen idle counts, and there must be half a GPU hour of it.
      - alert: GpuWorkloadMostlyIdle
        expr: |
          increase(gpu_bridge_workload_busy_seconds_total[1h])
            / (increase(gpu_bridge_workload_held_seconds_total[1h])
               - increase(gpu_bridge_workload_unjudged_seconds_total[1h]) > 1800) < 0.2
          and gpu_bridge_workload_processes > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} uses under a fifth of the GPU time that it holds."

      # increase() would miss the Xid of a job that has just begun.
      - alert: GpuWorkloadCausesXids
        expr: |
          gpu_bridge_workload_caused_xids_total > 0
          unless gpu_bridge_workload_caused_xids_total == gpu_bridge_workload_caused_xids_total offset 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} has caused GPU errors. Run gpu-ebpf-bridge --report on it."

      # On average, nine tenths of a GPU or more.
      - alert: GpuAllocatedButUnused
        expr: rate(gpu_bridge_workload_unused_seconds_total[10m]) > 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} is allocated a GPU that it has no process on."

      - alert: GpuUsedWithoutAllocation
        expr: gpu_bridge_workload_unallocated_gpu_info == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} holds GPU {{ $labels.gpu }} without an allocation."

      - alert: GpuAllocationUnknown
        expr: gpu_bridge_allocation_source_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read allocations from {{ $labels.source }}. See the bridge's log."
