//! Random misbehaviour for the simulator.

use fastrand::Rng;

/// Parts of function names. The empty one matches every function.
const CALLS: [&str; 32] = [
    "",
    "",
    "nvmlDevice",
    "Init",
    "Shutdown",
    "GetCount",
    "GetHandle",
    "UUID",
    "GetName",
    "PciInfo",
    "Affinity",
    "UtilizationRates",
    "UtilizationRates",
    "MemoryInfo",
    "MemoryInfo_v2",
    "Temperature",
    "Power",
    "Clock",
    "Pcie",
    "coder",
    "FieldValues",
    "Ecc",
    "Fan",
    "ComputeMode",
    "RunningProcesses",
    "ComputeRunningProcesses_v2",
    "ProcessUtilization",
    "Mig",
    "Event",
    "Gpm",
    "Fabric",
    "LinkWidth",
];

/// Scenario lines: up to three faults, each any code or nonsense from any call.
pub fn random_faults(random: &mut Rng, gpus: u64) -> String {
    let fault = |random: &mut Rng| {
        let gpu = if random.u8(..4) == 0 { String::new() } else { format!(" gpu={}", random.u64(..gpus)) };
        let effect = match random.u8(..10) {
            0 => "garbage=1".into(),
            1 => "silent=1".into(),
            2 => format!("garbage=1 code={}", random.u32(1..31)),
            3 => format!("code={}", [999, 4242, u32::MAX][random.usize(..3)]),
            4 => "code=15".into(),
            _ => format!("code={}", random.u32(1..31)),
        };
        format!("fault call={}{gpu} {effect}\n", CALLS[random.usize(..CALLS.len())])
    };
    (0..random.usize(..4)).map(|_| fault(random)).collect()
}
