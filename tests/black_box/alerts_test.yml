# For `promtool test rules`. Each alert has a series that fires it and one beside it that must not.
rule_files: [../../packaging/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_fresh{instance="a"}', values: 0+0x10}
      - {series: 'gpu_bridge_fresh{instance="restarted"}', values: 1 0 0 1x7}
    alert_rule_test:
      - {alertname: GpuBridgeStale, eval_time: 4m}
      - alertname: GpuBridgeStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a has no fresh GPU data. Run gpu-ebpf-bridge --check there."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_snapshot_timestamp_seconds{instance="a"}', values: 0+0x10}
      - {series: 'gpu_bridge_snapshot_timestamp_seconds{instance="b"}', values: 0+60x10}
    alert_rule_test:
      - {alertname: GpuBridgeFileFrozen, eval_time: 4m}
      - alertname: GpuBridgeFileFrozen
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a serves old GPU metrics. See gpu-ebpf-bridge-metrics.service there."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_mock{instance="a"}', values: 1x10}
      - {series: 'gpu_bridge_mock{instance="b"}', values: 0+0x10}
    alert_rule_test:
      - alertname: GpuBridgeMockData
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The GPU metrics of a are made up. Run the bridge with --mode=real."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_gpu_health{instance="a",gpu="0",state="ok"}', values: 1x10}
      - {series: 'gpu_bridge_gpu_health{instance="a",gpu="0",state="lost"}', values: 0+0x10}
      - {series: 'gpu_bridge_gpu_health{instance="a",gpu="1",state="faulted"}', values: 1x10}
      - {series: 'gpu_bridge_gpu_health{instance="a",gpu="2",state="unknown"}', values: 1x10}
      - {series: 'gpu_bridge_node_health{instance="a",state="unfit"}', values: 1x10}
      - {series: 'gpu_bridge_node_health{instance="b",state="unfit"}', values: 1x10}
      - {series: 'gpu_bridge_node_health{instance="c",state="unfit"}', values: 0+0x10}
    alert_rule_test:
      - alertname: GpuNodeUnfit
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b, state: unfit}
            exp_annotations: {summary: "The GPUs of b are unfit. Run gpu-ebpf-bridge --gpu-health there."}
      - alertname: GpuUnfit
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, gpu: "1", state: faulted}
            exp_annotations: {summary: "GPU 1 of a: faulted. Run gpu-ebpf-bridge --gpu-health there."}
      - alertname: GpuUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu: "2", state: unknown}
            exp_annotations: {summary: "GPU 2 of a cannot be read. Run gpu-ebpf-bridge --check there."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_gpu_warning{instance="a",gpu="0",cause="link-width"}', values: 1x10}
      - {series: 'gpu_bridge_gpu_warning{instance="a",gpu="1",cause="power-brake"}', values: 1 1 stale}
    alert_rule_test:
      - alertname: GpuWarning
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu: "0", cause: link-width}
            exp_annotations: {summary: "GPU 0 of a: link-width. Run gpu-ebpf-bridge --gpu-health there."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_gpu_throttled{instance="a",gpu="0",reason="sw-thermal"}', values: 1 1 1 0 1 1 1 0 1 1 1}
      - {series: 'gpu_bridge_gpu_throttled{instance="a",gpu="1",reason="power-cap"}', values: 1x10}
      - {series: 'gpu_bridge_gpu_throttled{instance="a",gpu="2",reason="hw-thermal"}', values: 0 0 1 0+0x8}
    alert_rule_test:
      - alertname: GpuTooHot
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu: "0", reason: sw-thermal}
            exp_annotations: {summary: "GPU 0 of a is slowed down by heat. Check its cooling."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_gpu_utilization_ratio{instance="a",gpu="0"}', values: 1x40}
      - {series: 'gpu_bridge_gpu_sm_active_ratio{instance="a",gpu="0"}', values: 0.05x40}
      - {series: 'gpu_bridge_gpu_utilization_ratio{instance="a",gpu="1"}', values: 1x40}
      - {series: 'gpu_bridge_gpu_sm_active_ratio{instance="a",gpu="1"}', values: 0.8x40}
      - {series: 'gpu_bridge_gpu_utilization_ratio{instance="a",gpu="unprofiled"}', values: 1x40}
    alert_rule_test:
      - {alertname: GpuBusyWithFewSms, eval_time: 29m}
      - alertname: GpuBusyWithFewSms
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, gpu: "0"}
            exp_annotations: {summary: "GPU 0 of a looks busy, but under a tenth of it works."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_workload_idle_seconds{kind="job",workload="stalled"}', values: 0+60x40}
      - {series: 'gpu_bridge_workload_idle_seconds{kind="job",workload="busy"}', values: 0+0x40}
    alert_rule_test:
      - {alertname: GpuWorkloadIdle, eval_time: 29m}
      - alertname: GpuWorkloadIdle
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: info, kind: job, workload: stalled}
            exp_annotations: {summary: "job stalled has left its GPUs idle for over 30 minutes."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_workload_held_seconds_total{kind="job",workload="starved"}', values: 0+60x90}
      - {series: 'gpu_bridge_workload_busy_seconds_total{kind="job",workload="starved"}', values: 0+6x90}
      - {series: 'gpu_bridge_workload_unjudged_seconds_total{kind="job",workload="starved"}', values: 0+0x90}
      - {series: 'gpu_bridge_workload_processes{kind="job",workload="starved"}', values: 1x90}
      - {series: 'gpu_bridge_workload_held_seconds_total{kind="job",workload="busy"}', values: 0+60x90}
      - {series: 'gpu_bridge_workload_busy_seconds_total{kind="job",workload="busy"}', values: 0+50x90}
      - {series: 'gpu_bridge_workload_unjudged_seconds_total{kind="job",workload="busy"}', values: 0+0x90}
      - {series: 'gpu_bridge_workload_processes{kind="job",workload="busy"}', values: 1x90}
      - {series: 'gpu_bridge_workload_held_seconds_total{kind="job",workload="unknown"}', values: 0+60x90}
      - {series: 'gpu_bridge_workload_busy_seconds_total{kind="job",workload="unknown"}', values: 0+0x90}
      - {series: 'gpu_bridge_workload_unjudged_seconds_total{kind="job",workload="unknown"}', values: 0+60x90}
      - {series: 'gpu_bridge_workload_processes{kind="job",workload="unknown"}', values: 1x90}
      - {series: 'gpu_bridge_workload_held_seconds_total{kind="job",workload="ended"}', values: 0+60x90}
      - {series: 'gpu_bridge_workload_busy_seconds_total{kind="job",workload="ended"}', values: 0+6x90}
      - {series: 'gpu_bridge_workload_unjudged_seconds_total{kind="job",workload="ended"}', values: 0+0x90}
      - {series: 'gpu_bridge_workload_processes{kind="job",workload="ended"}', values: 1x70 0+0x20}
    alert_rule_test:
      - {alertname: GpuWorkloadMostlyIdle, eval_time: 45m}
      - alertname: GpuWorkloadMostlyIdle
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: info, kind: job, workload: starved}
            exp_annotations: {summary: "job starved uses under a fifth of the GPU time that it holds."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_fresh{instance="a"}', values: 1 1 stale}
      - {series: 'up{instance="a"}', values: 1x10}
      - {series: 'gpu_bridge_fresh{instance="down"}', values: 1 1 stale}
      - {series: 'up{instance="down"}', values: 1 1 0+0x8}
      - {series: 'gpu_bridge_fresh{instance="b"}', values: 1x10}
      - {series: 'up{instance="b"}', values: 1x10}
    alert_rule_test:
      - alertname: GpuBridgeMetricsMissing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a has lost its GPU metrics. See gpu-ebpf-bridge-metrics.timer there."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_workload_caused_xids_total{kind="job",workload="new"}', values: _x25 1x5}
      - {series: 'gpu_bridge_workload_caused_xids_total{kind="job",workload="old"}', values: 2x30}
      - {series: 'gpu_bridge_workload_caused_xids_total{kind="job",workload="clean"}', values: 0+0x30}
    alert_rule_test:
      - alertname: GpuWorkloadCausesXids
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: info, kind: job, workload: new}
            exp_annotations: {summary: "job new has caused GPU errors. Run gpu-ebpf-bridge --report on it."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_workload_unused_seconds_total{kind="job",workload="greedy"}', values: 0+180x50}
      - {series: 'gpu_bridge_workload_unused_seconds_total{kind="job",workload="started"}', values: 0+60x10 600x40}
    alert_rule_test:
      - alertname: GpuAllocatedButUnused
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: info, kind: job, workload: greedy}
            exp_annotations: {summary: "job greedy is allocated a GPU that it has no process on."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_workload_unallocated_gpu_info{kind="job",workload="rogue",gpu="3"}', values: 1x15}
      - {series: 'gpu_bridge_workload_unallocated_gpu_info{kind="job",workload="brief",gpu="1"}', values: 1 1 stale}
    alert_rule_test:
      - alertname: GpuUsedWithoutAllocation
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, kind: job, workload: rogue, gpu: "3"}
            exp_annotations: {summary: "job rogue holds GPU 3 without an allocation."}

  - interval: 1m
    input_series:
      - {series: 'gpu_bridge_allocation_source_up{instance="a",source="dra"}', values: 0+0x20}
      - {series: 'gpu_bridge_allocation_source_up{instance="b",source="dra"}', values: 1x20}
    alert_rule_test:
      - alertname: GpuAllocationUnknown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: dra}
            exp_annotations: {summary: "a cannot read allocations from dra. See the bridge's log."}
