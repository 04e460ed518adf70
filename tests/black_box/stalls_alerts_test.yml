# For `promtool test rules`. Node b has stopped tracing, so its old file must fire nothing.
rule_files: [../../packaging/monitoring/stalls-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_stalls_timestamp_seconds{instance="a"}', values: 0+60x30}
      - {series: 'gpu_bridge_stalls_timestamp_seconds{instance="b"}', values: 0x30}
      - {series: 'gpu_bridge_stalls_hang{instance="a",kind="job",workload="7"}', values: 0x11 1x19}
      - {series: 'gpu_bridge_stalls_hang{instance="b",kind="job",workload="8"}', values: 1x30}
      - {series: 'gpu_bridge_stalls_straggler{instance="a",kind="job",workload="9",gpu="5"}', values: 1x30}
      - {series: 'gpu_bridge_stalls_straggler{instance="a",kind="job",workload="brief",gpu="1"}', values: 1x6 stale}
      - {series: 'gpu_bridge_stalls_straggler{instance="b",kind="job",workload="8",gpu="2"}', values: 1x30}
    alert_rule_test:
      - {alertname: GpuJobHangs, eval_time: 11m}
      - alertname: GpuJobHangs
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: job, workload: "7"}
            exp_annotations: {summary: "job 7 seems to hang. Run gpu-stalls on a."}
      - {alertname: GpuJobHasStraggler, eval_time: 14m}
      - alertname: GpuJobHasStraggler
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, kind: job, workload: "9", gpu: "5"}
            exp_annotations: {summary: "job 9 waits for its rank on GPU 5 of a."}
