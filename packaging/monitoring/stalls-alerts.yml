# Prometheus alerts on the metrics of gpu-stalls.timer: see gpu-stalls.md. They are for people, and not for draining.
groups:
  - name: gpu-stalls
    rules:
      # It has been traced for a minute already, and a collective times out after ten.
      - alert: GpuJobHangs
        expr: gpu_bridge_stalls_hang == 1 and on (job, instance) time() - gpu_bridge_stalls_timestamp_seconds < 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} seems to hang. Run gpu-stalls on {{ $labels.instance }}."

      # The same rank in about five traces on end.
      - alert: GpuJobHasStraggler
        expr: gpu_bridge_stalls_straggler == 1 and on (job, instance) time() - gpu_bridge_stalls_timestamp_seconds < 600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} waits for its rank on GPU {{ $labels.gpu }} of {{ $labels.instance }}."
