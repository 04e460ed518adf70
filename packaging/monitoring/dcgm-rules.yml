# Prometheus recording rules that give the metrics of gpu-ebpf-bridge the names, units and labels of dcgm-exporter.
# monitoring.md says what differs. The rules of a group run in order, and the later ones use the earlier.
groups:
  - name: gpu-ebpf-bridge-dcgm
    rules:
      # ---- The labels. Each of these series is 1. ----

      # One for each NVIDIA GPU, unless the file of metrics is no longer being written.
      - record: gpu_bridge:dcgm_identity
        expr: |
          max without (bus_id, model, version, namespace, pod, container) (
            label_replace(label_replace(label_replace(label_replace(label_replace(
                gpu_bridge_gpu_nvidia_info
                  * on (job, instance, gpu, uuid) group_left (model) gpu_bridge_gpu_info
                  * on (job, instance) group_left (version) gpu_bridge_driver_info,
              "UUID", "$1", "uuid", "(.*)"),
              "device", "nvidia$1", "gpu", "(.*)"),
              "pci_bus_id", "$1", "bus_id", "(.*)"),
              "modelName", "$1", "model", "(.*)"),
              "DCGM_FI_DRIVER_VERSION", "$1", "version", "(.*)")
          )
          and on (job, instance) (time() - gpu_bridge_snapshot_timestamp_seconds < 120)

      # The host's name is the one that node_exporter gives, or else the instance without its port. dcgm-exporter
      # has spelled the label both ways.
      - record: gpu_bridge:dcgm_host
        expr: |
          label_replace(
            gpu_bridge:dcgm_identity * on (job, instance) group_left (Hostname)
              label_replace(node_uname_info, "Hostname", "$1", "nodename", "(.*)")
            or on (job, instance, gpu, uuid)
              label_replace(gpu_bridge:dcgm_identity, "Hostname", "$1", "instance", "(.*?)(:[0-9]+)?"),
            "hostname", "$1", "Hostname", "(.*)")

      # One for each pod or Slurm job, and each GPU that it was given or has opened.
      - record: gpu_bridge:dcgm_user
        expr: |
          max by (job, instance, gpu, uuid, kind, id, job_number, pod_namespace, pod_name) (
            (gpu_bridge_workload_allocated_gpu_info or gpu_bridge_workload_gpu_info)
              * on (job, instance, cgroup_id) group_left (id, job_number, pod_namespace, pod_name)
            gpu_bridge_workload_info{kind=~"pod|job"}
          )

      # A shared GPU gets no user's labels. With a series for each user, a sum would count the GPU several times.
      - record: gpu_bridge:dcgm_sole_user
        expr: |
          gpu_bridge:dcgm_user
          and on (job, instance, gpu, uuid, kind) (count by (job, instance, gpu, uuid, kind) (gpu_bridge:dcgm_user) == 1)

      - record: gpu_bridge:dcgm_pod
        expr: |
          gpu_bridge:dcgm_host * on (job, instance, gpu, uuid) group_left (namespace, pod)
            label_replace(label_replace(gpu_bridge:dcgm_sole_user{kind="pod"},
              "namespace", "$1", "pod_namespace", "(.*)"),
              "pod", "$1", "pod_name", "(.*)")
          or on (job, instance, gpu, uuid) gpu_bridge:dcgm_host

      - record: gpu_bridge:dcgm_gpu
        expr: |
          gpu_bridge:dcgm_pod * on (job, instance, gpu, uuid) group_left (hpc_job)
            label_replace(label_replace(gpu_bridge:dcgm_sole_user{kind="job"},
              "hpc_job", "$1", "id", "(.*)"),
              "hpc_job", "$1", "job_number", "(.+)")
          or on (job, instance, gpu, uuid) gpu_bridge:dcgm_pod

      # The GPUs that are not split by MIG.
      - record: gpu_bridge:dcgm_whole_gpu
        expr: gpu_bridge:dcgm_gpu unless on (job, instance, gpu, uuid) (gpu_bridge_gpu_mig_enabled == 1)

      # One for each MIG instance.
      - record: gpu_bridge:dcgm_partition
        expr: |
          gpu_bridge:dcgm_host * on (job, instance, gpu, uuid) group_right (
              UUID, device, pci_bus_id, modelName, Hostname, hostname, DCGM_FI_DRIVER_VERSION)
            max without (profile, partition_uuid, namespace, pod, container) (
              label_replace(label_replace(gpu_bridge_partition_info,
                "GPU_I_ID", "$1", "partition", "(.*)"),
                "GPU_I_PROFILE", "$1", "profile", "(.*)")
            )

      # One for each GPU, with the number of its latest Xid and the name of the common ones.
      - record: gpu_bridge:dcgm_xid
        expr: |
          label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
          label_replace(label_replace(label_replace(
              count_values by (job, instance, gpu, uuid) ("err_code", gpu_bridge_gpu_last_xid),
            "err_msg", "Xid $1", "err_code", "(.*)"),
            "err_msg", "No Error", "err_code", "0"),
            "err_msg", "Graphics Engine Exception", "err_code", "13"),
            "err_msg", "GPU memory page fault", "err_code", "31"),
            "err_msg", "GPU stopped processing", "err_code", "43"),
            "err_msg", "Double Bit ECC Error", "err_code", "48"),
            "err_msg", "NVLINK Error", "err_code", "74"),
            "err_msg", "GPU has fallen off the bus", "err_code", "79"),
            "err_msg", "Uncontained ECC error", "err_code", "95"),
            "err_msg", "GSP RPC Timeout", "err_code", "119")

      # ---- What belongs to the whole GPU, also under MIG. ----

      - record: DCGM_FI_DEV_SM_CLOCK
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            (gpu_bridge_gpu_sm_clock_hertz / 1e6)

      - record: DCGM_FI_DEV_MEM_CLOCK
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            (gpu_bridge_gpu_memory_clock_hertz / 1e6)

      - record: DCGM_FI_DEV_GPU_TEMP
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_temperature_celsius

      - record: DCGM_FI_DEV_FAN_SPEED
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            round(gpu_bridge_gpu_fan_speed_ratio * 100)

      - record: DCGM_FI_DEV_POWER_USAGE
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_power_watts

      - record: DCGM_FI_DEV_ENFORCED_POWER_LIMIT
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_power_limit_watts

      - record: DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            round(gpu_bridge_gpu_energy_joules_total * 1000)

      - record: DCGM_FI_DEV_XID_ERRORS
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left (err_code, err_msg)
            (gpu_bridge:dcgm_xid * on (job, instance, gpu, uuid) group_left () gpu_bridge_gpu_last_xid)

      - record: DCGM_FI_DEV_ECC_SBE_VOL_TOTAL
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_ecc_corrected_total

      - record: DCGM_FI_DEV_ECC_DBE_VOL_TOTAL
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_ecc_uncorrected_total

      - record: DCGM_FI_PROF_PCIE_TX_BYTES
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_link_bytes_per_second{link="pcie", direction="transmit"}

      - record: DCGM_FI_PROF_PCIE_RX_BYTES
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_link_bytes_per_second{link="pcie", direction="receive"}

      # It is 1 or absent: the maps do not say whether a GPU can remap rows at all.
      - record: DCGM_FI_DEV_ROW_REMAP_FAILURE
        expr: |
          gpu_bridge:dcgm_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_fault{cause="remap-failure"}

      # ---- What belongs to each instance under MIG. ----

      - record: DCGM_FI_DEV_GPU_UTIL
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            round(gpu_bridge_gpu_utilization_ratio * 100)

      - record: DCGM_FI_DEV_MEM_COPY_UTIL
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            round(gpu_bridge_gpu_memory_utilization_ratio * 100)

      - record: DCGM_FI_DEV_ENC_UTIL
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            round(gpu_bridge_gpu_encoder_utilization_ratio * 100)

      - record: DCGM_FI_DEV_DEC_UTIL
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            round(gpu_bridge_gpu_decoder_utilization_ratio * 100)

      # The same share of time as DCGM_FI_DEV_GPU_UTIL. DCGM measures it with the profiling counters.
      - record: DCGM_FI_PROF_GR_ENGINE_ACTIVE
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_utilization_ratio

      - record: DCGM_FI_PROF_SM_ACTIVE
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_sm_active_ratio
          or gpu_bridge:dcgm_partition * on (job, instance, gpu, uuid, partition) group_left ()
            gpu_bridge_partition_sm_active_ratio

      - record: DCGM_FI_PROF_SM_OCCUPANCY
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_sm_occupancy_ratio

      - record: DCGM_FI_PROF_PIPE_TENSOR_ACTIVE
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_tensor_active_ratio
          or gpu_bridge:dcgm_partition * on (job, instance, gpu, uuid, partition) group_left ()
            gpu_bridge_partition_tensor_active_ratio

      - record: DCGM_FI_PROF_DRAM_ACTIVE
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            gpu_bridge_gpu_dram_active_ratio

      - record: DCGM_FI_DEV_FB_TOTAL
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            floor(gpu_bridge_gpu_memory_size_bytes / 2^20)
          or gpu_bridge:dcgm_partition * on (job, instance, gpu, uuid, partition) group_left ()
            floor(gpu_bridge_partition_memory_size_bytes / 2^20)

      - record: DCGM_FI_DEV_FB_USED
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            floor(gpu_bridge_gpu_memory_used_bytes / 2^20)
          or gpu_bridge:dcgm_partition * on (job, instance, gpu, uuid, partition) group_left ()
            floor(gpu_bridge_partition_memory_used_bytes / 2^20)

      - record: DCGM_FI_DEV_FB_RESERVED
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            floor(gpu_bridge_gpu_memory_reserved_bytes / 2^20)

      # A driver that gives no reserved memory counts it as used.
      - record: DCGM_FI_DEV_FB_FREE
        expr: |
          gpu_bridge:dcgm_whole_gpu * on (job, instance, gpu, uuid) group_left ()
            floor((gpu_bridge_gpu_memory_size_bytes - gpu_bridge_gpu_memory_used_bytes - gpu_bridge_gpu_memory_reserved_bytes
              or gpu_bridge_gpu_memory_size_bytes - gpu_bridge_gpu_memory_used_bytes) / 2^20)
          or gpu_bridge:dcgm_partition * on (job, instance, gpu, uuid, partition) group_left ()
            floor((gpu_bridge_partition_memory_size_bytes - gpu_bridge_partition_memory_used_bytes) / 2^20)
