//! What the owner of a workload could do better, in plain sentences.

use super::Workload;
use super::findings::Findings;
use crate::model::{MAX_GPUS, throttle};
use crate::schema::{WORKLOAD_DEVICE_EVER_ALLOCATED, WORKLOAD_DEVICE_EVER_USED, WorkloadDevice};
use crate::tools::text::units;

/// Below these percentages, a figure is worth a word.
const LOW_BUSY_PCT: u64 = 50;
const LOW_SM_ACTIVE_PCT: u64 = 25;
const LOW_MEMORY_PCT: u64 = 20;
/// From this percentage of the time on, so are being unused and being slowed down.
const NOTABLE_PCT: u64 = 20;
/// A GPU stands out if it was busy for this many points less than its peers.
const ODD_GPU_PCT: u64 = 15;
const MOST_SENTENCES: usize = 2;

/// Rounded. None if `whole` is 0.
pub fn percent(part: u64, whole: u64) -> Option<u64> {
    (whole > 0).then(|| (part as f64 * 100.0 / whole as f64).round() as u64)
}

pub fn index_of(gpu: &WorkloadDevice) -> Option<u32> {
    Some(gpu.device).filter(|&index| (index as usize) < MAX_GPUS)
}

pub fn title(gpu: &WorkloadDevice) -> String {
    index_of(gpu).map_or_else(|| gpu.uuid.to_string(), |index| format!("GPU {index}"))
}

pub fn busy_pct(gpu: &WorkloadDevice) -> Option<u64> {
    percent(gpu.busy_ns, gpu.held_ns.saturating_sub(gpu.unjudged_ns))
}

/// The most important first. There is always at least one.
pub fn advise(workload: &Workload<'_>, gpus: &[&WorkloadDevice], traced: &Findings) -> Vec<String> {
    let mut advice = traced.sentences();
    let findings = [
        caused_errors(gpus),
        never_used(gpus).or_else(|| often_unused(workload)),
        without_allocation(workload),
        // What a trace has seen is better than a guess from the totals.
        odd_gpu(gpus).or_else(|| mostly_idle(workload)).or_else(|| barely_loaded(gpus)).filter(|_| advice.is_empty()),
        slowed_down(gpus),
        little_memory(gpus),
    ];
    advice.extend(findings.into_iter().flatten().take(MOST_SENTENCES));
    if advice.is_empty() {
        let busy =
            workload.busy_pct().map(|pct| format!("Its GPUs were busy for {pct}% of the time that it held them"));
        advice.push(match (busy, blind_spot(workload)) {
            (Some(busy), None) => format!("{busy}, and nothing stands out."),
            (Some(busy), Some(reason)) => format!("{busy}. Whether it wasted any is unknown: {reason}."),
            (None, _) => "Too little was measured to judge how well it used its GPUs.".into(),
        });
    }
    advice
}

/// Why "nothing stands out" cannot be said.
fn blind_spot(workload: &Workload<'_>) -> Option<&'static str> {
    if workload.lacks_beginning() || workload.lacks_end() {
        Some("the bridge did not see all of its run")
    } else if percent(workload.unknown_ns(), workload.totals.held_ns) >= Some(NOTABLE_PCT) {
        Some("too much of its time is unknown")
    } else if workload.identity.kind.is_scheduled() && workload.unused_ns().is_none() {
        Some("it may have had other GPUs that it left unused")
    } else {
        None
    }
}

fn sum(gpus: &[&WorkloadDevice], field: impl Fn(&WorkloadDevice) -> u64) -> u64 {
    gpus.iter().map(|gpu| field(gpu)).fold(0, u64::saturating_add)
}

fn caused_errors(gpus: &[&WorkloadDevice]) -> Option<String> {
    let xid = gpus.iter().find(|gpu| gpu.caused_xid_count > 0)?.last_caused_xid;
    Some(format!("Its own code caused Xid {xid}; run it under compute-sanitizer to find the fault."))
}

/// Only a GPU that was watched for most of its allocation can be said to have been unused.
fn never_used(gpus: &[&WorkloadDevice]) -> Option<String> {
    let allocated = || gpus.iter().filter(|gpu| gpu.flags & WORKLOAD_DEVICE_EVER_ALLOCATED != 0);
    let is_unused =
        |gpu: &&&WorkloadDevice| gpu.flags & WORKLOAD_DEVICE_EVER_USED == 0 && gpu.unused_ns > gpu.allocated_ns / 2;
    match (allocated().filter(is_unused).count(), allocated().count()) {
        (0, _) => None,
        (1, 1) => Some("Its GPU was never used; ask for none, or check that the program finds it.".into()),
        (unused, all) if unused == all => {
            Some(format!("{all} of {all} GPUs were never used; ask for none, or check that the program finds them."))
        }
        (unused, all) => {
            let verb = if unused == 1 { "was" } else { "were" };
            Some(format!(
                "{unused} of {all} GPUs {verb} never used; ask for {}, or spread the work over all.",
                all - unused
            ))
        }
    }
}

fn often_unused(workload: &Workload<'_>) -> Option<String> {
    let allocation = workload.allocation?;
    let unused_pct = percent(allocation.unused_ns?, allocation.allocated_ns).filter(|&pct| pct >= NOTABLE_PCT)?;
    Some(format!(
        "For {unused_pct}% of the allocated time no process was on the GPU; do setup and CPU work without one."
    ))
}

fn without_allocation(workload: &Workload<'_>) -> Option<String> {
    let time_ns =
        Some(workload.allocation?.used_without_ns).filter(|&time_ns| time_ns > workload.totals.held_ns / 100)?;
    Some(format!(
        "For {} it held a GPU that it was not allocated; ask for each GPU that it needs.",
        units::gpu_time(time_ns)
    ))
}

/// Ranks that wait for another in a collective read busy, so the mean hides the one that they wait for.
fn odd_gpu(gpus: &[&WorkloadDevice]) -> Option<String> {
    let mut shares: Vec<(u64, &WorkloadDevice)> = gpus.iter().filter_map(|&gpu| Some((busy_pct(gpu)?, gpu))).collect();
    shares.sort_by_key(|&(busy_pct, _)| busy_pct);
    let (&(own_pct, gpu), peers) = shares.split_first()?;
    let (usual_pct, _) = *peers.get(peers.len() / 2)?;
    (own_pct + ODD_GPU_PCT <= usual_pct).then(|| {
        format!(
            "{} was busy for {own_pct}% of the time, and its peers for {usual_pct}%. They may have waited for it; run \
             gpu-stalls on the job to see why.",
            title(gpu)
        )
    })
}

fn mostly_idle(workload: &Workload<'_>) -> Option<String> {
    let busy_pct = workload.busy_pct().filter(|&pct| pct < LOW_BUSY_PCT)?;
    Some(format!(
        "Its GPUs were busy for only {busy_pct}% of the time that it held them; look for waits on data or the CPU."
    ))
}

fn barely_loaded(gpus: &[&WorkloadDevice]) -> Option<String> {
    let active_pct = percent(sum(gpus, |gpu| gpu.sm_active_ns), sum(gpus, |gpu| gpu.sm_measured_ns));
    let active_pct = active_pct.filter(|&pct| pct < LOW_SM_ACTIVE_PCT)?;
    Some(format!("Its work kept only {active_pct}% of the SMs active; try larger batches, or a smaller GPU."))
}

fn slowed_down(gpus: &[&WorkloadDevice]) -> Option<String> {
    let is_slowed = |gpu: &&&WorkloadDevice| {
        gpu.throttle_reasons & throttle::HEAT_OR_SUPPLY != 0
            && percent(gpu.throttled_ns, gpu.held_ns) >= Some(NOTABLE_PCT)
    };
    let gpu = gpus.iter().find(is_slowed)?;
    Some(format!("Heat or the power supply slowed down {}; tell the node's operator.", gpu.uuid))
}

fn little_memory(gpus: &[&WorkloadDevice]) -> Option<String> {
    let measured = gpus.iter().filter(|gpu| gpu.peak_gpu_memory > 0);
    let fullest_pct = measured.filter_map(|gpu| percent(gpu.peak_gpu_memory, gpu.mem_total)).max()?;
    (fullest_pct < LOW_MEMORY_PCT).then(|| {
        format!("It never filled more than {}% of a GPU's memory, so a smaller one may do.", fullest_pct.max(1))
    })
}
