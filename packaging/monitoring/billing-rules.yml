# Prometheus recording rules for the bill of each team. Each sample is what was used since the one before, so add them
# up with sum_over_time(). increase() would miss what a workload used before its first scrape, and so all short jobs.
# The rules of a group run in order, and the later ones use the earlier.
groups:
  - name: gpu-ebpf-bridge-billing
    interval: 5m
    rules:
      # Each workload's totals as last scraped, also if its node has just gone down. topk keeps one series of a pod
      # whose namespace became known late.
      - record: gpu_bridge:bill_so_far
        expr: |
          topk by (instance, run, use) (1,
            last_over_time(gpu_bridge_workload_billed_seconds_total[30m]) / 3600
            or label_replace(last_over_time(gpu_bridge_workload_billed_joules_total[30m]) / 3.6e6, "use", "energy", "", "")
          )
          unless on (instance) max_over_time(gpu_bridge_mock[30m]) == 1

      # A workload that has not been counted in a day is counted whole only if it began within that day.
      - record: gpu_bridge:bill_added
        expr: |
          sum by (instance, team, user, use) (
            clamp_min(
              gpu_bridge:bill_so_far - on (instance, run, use) group_left () max_over_time(gpu_bridge:bill_counted[1d]),
              0)
            or on (instance, run, use) (
              gpu_bridge:bill_so_far
              and on (instance, run) last_over_time(gpu_bridge_workload_start_timestamp_seconds[30m]) > time() - 86400)
          )

      - record: gpu_bridge:bill_counted
        expr: max by (instance, run, use) (gpu_bridge:bill_so_far)

      - record: gpu_bridge:team_gpu_hours
        expr: gpu_bridge:bill_added{use!="energy"}

      - record: gpu_bridge:team_energy_kwh
        expr: sum without (use) (gpu_bridge:bill_added{use="energy"})
