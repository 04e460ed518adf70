//! The metrics of GPUs and of their partitions.

use super::exposition::{
    Exposition, Labels,
    Unit::{Kibi, Mega, Milli, Nano, Percent, Same},
    family,
};
use crate::model::{Member, Metric, Vendor, Verdict, with_metrics};
use crate::schema::{
    DeviceInfo, HEALTH_FAULTED, HEALTH_LOST, HEALTH_OK, HEALTH_RESET_REQUIRED, HEALTH_UNKNOWN,
    PARTITION_VALID_MEM_TOTAL, PARTITION_VALID_MEM_USED, PARTITION_VALID_SM_ACTIVE_PCT,
    PARTITION_VALID_TENSOR_ACTIVE_PCT, PartitionRecord, VALID_XIDS, VENDOR_NVIDIA,
};
use crate::tools::health::{assessment::Assessment, node::NodeVerdict};
use crate::tools::text::units::THROTTLE_NAMES;
use crate::tools::text::verdict::health_name;
use crate::tools::view::{GpuView, View, if_valid};

/// A fault must go on paging when it has made the data stale. But nothing vouches for an old "ok".
pub fn add_health(out: &mut Exposition, view: &View) {
    for gpu in view.gpus() {
        let (Some(info), Some(verdict), Some(state)) = (gpu.info, gpu.verdict(), gpu.health()) else { continue };
        let labels = identify(&Labels::default(), view, gpu.index);
        identity(out, &labels, info);
        health(out, &labels, state);
        xids(out, &labels, info);
        causes(out, &labels, &verdict);
    }
}

pub fn add_readings(out: &mut Exposition, view: &View) {
    for gpu in view.gpus() {
        let labels = identify(&Labels::default(), view, gpu.index);
        let measured_info = gpu.info.filter(|_| gpu.measured(Metric::SmUtil).is_some());
        let idle_ns = measured_info.map(|info| view.idle_ns(info.idle_since_boottime_ns).unwrap_or(0));
        out.add(family("gpu_idle_seconds", Nano, "How long it has been idle; 0 while busy."), &labels, idle_ns);
        plain_metrics(out, &labels, &gpu);
        labelled_metrics(out, &labels, &gpu);
    }
    for record in view.partitions() {
        partition(out, view, record);
    }
}

/// The index keeps the series apart where the UUID is unknown. A card that has none goes by its PCI address.
pub fn identify(labels: &Labels, view: &View, slot: usize) -> Labels {
    let info = view.status().and(view.records.device_info.get(slot));
    let uncounted = info.filter(|_| slot >= view.records.meta.n_devices as usize);
    let gpu = uncounted.map_or(slot.to_string(), |info| info.pci_address.to_string());
    labels.with("gpu", &gpu).with("uuid", &info.map(|info| info.uuid.to_string()).unwrap_or_default())
}

pub fn add_node_health(out: &mut Exposition, assessment: &Assessment) {
    let verdict = NodeVerdict::of(assessment).name();
    for state in NodeVerdict::NAMES {
        let (labels, is_in) = (Labels::default().with("state", state), Some((verdict == state).into()));
        out.add(family("node_health", Same, "1 for the verdict of --gpu-health."), &labels, is_in);
    }
}

fn identity(out: &mut Exposition, labels: &Labels, info: &DeviceInfo) {
    if info.vendor == VENDOR_NVIDIA && !info.pci_address.is_empty() {
        // PromQL cannot make capitals, and the rules for dcgm-exporter's labels need them.
        let labels = labels.with("bus_id", &format!("{:0>16}", info.pci_address.to_string().to_uppercase()));
        out.add(family("gpu_nvidia_info", Same, "Its PCI address, as nvidia-smi spells it."), &labels, Some(1));
    }
    let vendor = Vendor::with_number(info.vendor).map_or("", Vendor::word);
    let labels = labels.with("vendor", vendor).with("model", &info.name.to_string());
    out.add(
        family("gpu_info", Same, "What the GPU is."),
        &labels.with("pci_address", &info.pci_address.to_string()),
        Some(1),
    );
}

fn health(out: &mut Exposition, labels: &Labels, health: u32) {
    for state in [HEALTH_OK, HEALTH_FAULTED, HEALTH_LOST, HEALTH_RESET_REQUIRED, HEALTH_UNKNOWN] {
        let (labels, is_in) = (labels.with("state", health_name(state)), Some((health == state).into()));
        out.add(family("gpu_health", Same, "1 for the state that the GPU is in."), &labels, is_in);
    }
}

fn xids(out: &mut Exposition, labels: &Labels, info: &DeviceInfo) {
    let is_known = info.valid_fields & VALID_XIDS != 0 || info.xid_count > 0;
    let others = info.xid_count.saturating_sub(info.app_xid_count);
    for (origin, count) in [("application", info.app_xid_count), ("other", others)] {
        let count = is_known.then_some(count);
        out.add(family("gpu_xids_total", Same, "Xid errors."), &labels.with("origin", origin), count);
    }
    let last = is_known.then_some(info.last_xid.into());
    out.add(family("gpu_last_xid", Same, "The number of its latest Xid; 0 if it has had none."), labels, last);
}

fn causes(out: &mut Exposition, labels: &Labels, verdict: &Verdict) {
    for fault in verdict.faults.iter() {
        out.add(family("gpu_fault", Same, "Why the GPU is not fit."), &labels.with("cause", fault.name()), Some(1));
    }
    for doubt in verdict.doubts.iter() {
        out.add(family("gpu_doubt", Same, "Why its health is unknown."), &labels.with("cause", doubt.name()), Some(1));
    }
    for warning in verdict.warnings.iter() {
        out.add(family("gpu_warning", Same, "What deserves a look."), &labels.with("cause", warning.name()), Some(1));
    }
}

macro_rules! plain_metrics {
    (
        published { $($(#[$doc:meta])* $metric:ident: $record:ident.$field:ident, $bit:ident,
                      [$($name:literal, $unit:ident, $help:literal)?];)* }
        internal { $($rest:tt)* }
    ) => {
        fn plain_metrics(out: &mut Exposition, labels: &Labels, gpu: &GpuView<'_>) {
            $($(out.add(family($name, $unit, $help), labels, gpu.measured(Metric::$metric));)?)*
        }
    };
}

with_metrics!(plain_metrics);

fn labelled_metrics(out: &mut Exposition, labels: &Labels, gpu: &GpuView<'_>) {
    let rates = [
        ("pcie", "transmit", Metric::PcieTx),
        ("pcie", "receive", Metric::PcieRx),
        ("nvlink", "transmit", Metric::NvlinkTx),
        ("nvlink", "receive", Metric::NvlinkRx),
    ];
    for (link, direction, metric) in rates {
        let labels = labels.with("link", link).with("direction", direction);
        out.add(family("gpu_link_bytes_per_second", Kibi, "Traffic on its links."), &labels, gpu.measured(metric));
    }
    let reasons = gpu.measured(Metric::Throttle);
    for (bit, reason) in THROTTLE_NAMES.iter().enumerate() {
        let holds = reasons.map(|reasons| reasons >> bit & 1);
        out.add(
            family("gpu_throttled", Same, "1 while this holds its clocks down."),
            &labels.with("reason", reason),
            holds,
        );
    }
}

fn partition(out: &mut Exposition, view: &View, record: &PartitionRecord) {
    let labels = identify(&Labels::default(), view, record.device as usize)
        .with("partition", &record.instance.to_string())
        .with("partition_uuid", &record.uuid.to_string())
        .with("profile", &record.profile.to_string());
    let mut add = |name, unit, help, value| out.add(family(name, unit, help), &labels, value);
    let valid = |bit, value: u64| if_valid(record.valid_fields, bit, value);
    let idle_ns = view.activity(record.activity, record.idle_since_boottime_ns).idle_ns();
    let sm_active = valid(PARTITION_VALID_SM_ACTIVE_PCT, record.sm_active_pct.into());
    let tensor_active = valid(PARTITION_VALID_TENSOR_ACTIVE_PCT, record.tensor_active_pct.into());
    add("partition_info", Same, "A MIG instance or other partition.", Some(1));
    add("partition_memory_size_bytes", Same, "All of its memory.", valid(PARTITION_VALID_MEM_TOTAL, record.mem_total));
    add("partition_memory_used_bytes", Same, "Memory in use.", valid(PARTITION_VALID_MEM_USED, record.mem_used));
    add("partition_sm_active_ratio", Percent, "Share of its SMs at work.", sm_active);
    add("partition_tensor_active_ratio", Percent, "Share of tensor cycles used.", tensor_active);
    add("partition_idle_seconds", Nano, "How long it has been idle; 0 while busy.", idle_ns);
}
