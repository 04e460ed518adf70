//! What nvidia-smi's report says of a GPU's health. These rules are written apart from the bridge's on purpose.

use crate::recording::gpu::{Gpu, REMAP_FAILED, REMAP_PENDING, SRAM_EXCEEDED};
use serde_json::Value;

const FABRIC_COMPLETED: u64 = 3;

pub fn of_report(gpu: &Gpu<'_>) -> Vec<(&'static str, Option<Value>)> {
    let fabric_is_ok =
        gpu.fabric().map(|[state, status, summary, _]| state == FABRIC_COMPLETED && status == 0 && summary < 2);
    let signs_of_a_fault = [
        gpu.recovery_action().map(|action| [1, 2, 4].contains(&action)),
        gpu.0.number("gpu_reset_status/reset_required").map(|yes| yes == 1),
        gpu.0.number(REMAP_FAILED).map(|yes| yes == 1),
        gpu.0.number(SRAM_EXCEEDED).map(|yes| yes == 1),
        gpu.ecc_errors("_uncorrectable", "double_bit").map(|count| count > 0),
        gpu.fabric().map(|[_, status, summary, _]| status != 0 || summary == 2),
    ];
    let is_fit = signs_of_a_fault.into_iter().flatten().map(|is_faulted| !is_faulted).reduce(|one, other| one && other);
    let numbers = gpu
        .values()
        .into_iter()
        .filter(|(field, _)| ["recovery_action", "link_width", "max_link_width"].contains(field));
    let flags = [
        ("fit", is_fit),
        ("fabric_ok", fabric_is_ok),
        ("remap_pending", gpu.0.number(REMAP_PENDING).map(|yes| yes == 1)),
        ("remap_failed", gpu.0.number(REMAP_FAILED).map(|yes| yes == 1)),
    ];
    let numbers = numbers.map(|(field, number)| (field, number.map(Value::from)));
    numbers.chain(flags.map(|(field, flag)| (field, flag.map(Value::from)))).collect()
}

/// The same flags, from a record of gpu_device_info.
pub fn of_bridge(info: &Value) -> Value {
    const HEALTH_OK: u64 = 1;
    const FAULT_REMAP_FAILURE: u64 = 1 << 3;
    const FAULT_FABRIC: u64 = 1 << 5;
    const WARN_REMAP_PENDING: u64 = 1 << 2;
    const WARN_FABRIC: u64 = 1 << 3;
    let has = |field: &str, bit: u64| info[field].as_u64().unwrap_or(0) & bit != 0;
    serde_json::json!({
        "fit": info["health"] == HEALTH_OK,
        "fabric_ok": !has("fault_causes", FAULT_FABRIC) && !has("warnings", WARN_FABRIC),
        "remap_pending": has("warnings", WARN_REMAP_PENDING),
        "remap_failed": has("fault_causes", FAULT_REMAP_FAILURE),
    })
}
