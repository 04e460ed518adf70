//! All that is known for and against this node's GPUs: from the maps, the daemon's note, and the PCI bus.

use crate::cli::GpuHealthOptions;
use crate::host::pci;
use crate::maps::directory::{self, Idle};
use crate::maps::driver_note;
use crate::model::{PciAddress, Set, Verdict, Warning};
use crate::schema::{
    DeviceInfo, HEALTH_UNKNOWN, PACE_HUNG, PACE_SLOW, STATE_PUBLISHING, STATE_RECOVERING, VALID_TIMESTAMP_NS,
    VALID_XIDS, VENDOR_NVIDIA,
};
use crate::support::{clock::Offset, problem::Problem, text};
use crate::tools::text::verdict::{self, Finding, Weight};
use crate::tools::view::{GpuView, View};
use std::path::Path;

pub struct Assessment {
    /// Why the data is not fresh.
    pub stale: Option<Problem>,
    /// A bridge is reading the GPUs or trying to, so its verdicts hold even if the data is stale.
    pub is_watched: bool,
    pub is_mock: bool,
    pub broken_driver: Option<Problem>,
    /// Why `--expect-gpus` is not met.
    pub shortfall: Option<Problem>,
    /// The node's cards that the maps do not have.
    pub unread: Vec<Problem>,
    pub gpus: Vec<JudgedGpu>,
}

pub struct JudgedGpu {
    /// None if no driver counts it.
    pub index: Option<usize>,
    /// "GPU 3", or "GPU at 0000:3b:00.0" without an index.
    pub title: String,
    pub info: DeviceInfo,
    /// A `GPU_HEALTH_*`.
    pub health: u32,
    pub verdict: Verdict,
    /// The worst comes first.
    pub findings: Vec<Finding>,
    /// The workloads that were on it when it got its faults.
    pub hit: Vec<String>,
}

impl Assessment {
    pub fn take(options: &GpuHealthOptions) -> Self {
        let view = View::read(&options.pin_dir);
        let mut assessment = Self::of(&view, &options.pin_dir, options.ignored_warnings);
        assessment.shortfall = options.expected_gpus.and_then(|expected| shortfall(&view, &options.pin_dir, expected));
        assessment
    }

    pub fn of(view: &Result<View, Problem>, pin_dir: &Path, ignored: Set<Warning>) -> Self {
        let broken_driver = driver_note::read(pin_dir);
        let without_data = |why: Problem| Self {
            stale: Some(why),
            is_watched: false,
            is_mock: false,
            broken_driver: broken_driver.clone(),
            shortfall: None,
            unread: Vec::new(),
            gpus: Vec::new(),
        };
        let view = match view {
            Ok(view) => view,
            Err(problem) => return without_data(problem.clone()),
        };
        let Some(status) = view.status() else {
            let cause = "the Go daemon writes these maps, and judges no GPU";
            return without_data(Problem::new(cause, "start this one instead"));
        };
        let is_polling = matches!(status.state, STATE_PUBLISHING | STATE_RECOVERING)
            && directory::writer(pin_dir).is_some_and(|writer| writer.pid == status.helper_pid);
        Self {
            stale: view.staleness().map(|why| Problem::new(why, "see the bridge's log")),
            is_watched: view.is_fresh() || is_polling,
            is_mock: view.is_mock(),
            broken_driver,
            shortfall: None,
            unread: unread_cards(view, status.dropped_devices),
            gpus: view.gpus().filter_map(|gpu| JudgedGpu::of(&gpu, view, ignored)).collect(),
        }
    }
}

fn shortfall(view: &Result<View, Problem>, pin_dir: &Path, expected: usize) -> Option<Problem> {
    let counted = if directory::writer(pin_dir).is_some_and(|writer| writer.idle == Some(Idle::Waiting)) {
        0
    } else {
        // An old count says nothing about now.
        let view = view.as_ref().ok().filter(|view| view.is_fresh())?;
        let dropped = view.status()?.dropped_devices as usize;
        if view.is_mock() {
            return Some(Problem::new("no real GPU was counted: this is MOCK data", "run the bridge with --mode=real"));
        }
        let is_card = |gpu: &GpuView<'_>| gpu.is_counted && gpu.info.is_some_and(|info| info.integrated == 0);
        view.gpus().filter(is_card).count().saturating_add(dropped)
    };
    let cause = format!("found {}, expected {expected}", text::counted(counted, "GPU", "GPUs"));
    (counted < expected).then(|| Problem::new(cause, "compare with lspci, and look at the driver's lines in dmesg"))
}

fn unread_cards(view: &View, dropped: u32) -> Vec<Problem> {
    if dropped > 0 {
        let cause = format!("{} not fit into the maps", text::counted(dropped as usize, "GPU does", "GPUs do"));
        return vec![Problem::new(cause, "check those with the vendor's own tool")];
    }
    let real = view.gpus().filter(|_| !view.is_mock());
    let read: Vec<PciAddress> = real.filter_map(|gpu| PciAddress::parse(gpu.info?.pci_address.bytes())).collect();
    let problem = |card: pci::PciGpu| {
        let remedy = match card.driver.as_deref() {
            _ if view.is_mock() => "run the bridge with --mode=real".into(),
            Some(driver) if card.has_other_driver() => format!("the bridge cannot read a card that is on {driver}"),
            _ => "see that --vendors does not leave it out, and that the bridge's container has all GPUs".into(),
        };
        Problem::new(format!("the {} GPU at {} is not being read", card.vendor.title(), card.address), remedy)
    };
    pci::discrete_gpus().into_iter().filter(|card| !read.contains(&card.address)).map(problem).collect()
}

impl JudgedGpu {
    fn of(gpu: &GpuView<'_>, view: &View, ignored: Set<Warning>) -> Option<Self> {
        let (info, mut verdict) = (*gpu.info?, gpu.verdict()?);
        verdict.warnings = verdict.warnings.without(ignored);
        let mut findings = verdict::findings(&verdict, Offset(view.records.meta.clock_offset_ns));
        let is_read = info.valid_fields & VALID_TIMESTAMP_NS != 0;
        let lacks_xids = info.vendor == VENDOR_NVIDIA && !view.is_mock() && info.valid_fields & VALID_XIDS == 0;
        if is_read && lacks_xids && verdict.doubts.is_empty() {
            let advice = Problem::new("reports no Xids to the bridge", "look for them in dmesg; --check says why");
            findings.push(Finding { name: "xids-unheard", advice, weight: Weight::Warning });
        }
        findings.extend(silence(&info, is_read));
        findings.sort_by_key(|finding| finding.weight);
        let (index, hit) = (gpu.is_counted.then_some(gpu.index), view.workloads_hit(gpu));
        Some(Self { index, title: gpu.title(), info, health: gpu.health()?, verdict, findings, hit })
    }

    pub fn is_fit(&self) -> bool {
        self.findings.iter().all(|finding| finding.weight == Weight::Warning)
    }
}

/// Why a GPU is not being read as it should be. One that is only slow or unread may be so by the bridge's doing.
fn silence(info: &DeviceInfo, is_read: bool) -> Option<Finding> {
    let look_at_dmesg = "look at the driver's lines in dmesg; a hung GPU usually needs a reboot";
    let (name, cause, remedy, weight) = match info.pace {
        PACE_HUNG => ("hung", "does not answer", look_at_dmesg, Weight::Unfit),
        PACE_SLOW => ("slow", "answers slowly", look_at_dmesg, Weight::Doubt),
        _ if info.health == HEALTH_UNKNOWN && !is_read => {
            ("unread", "is not being read", "see the bridge's log", Weight::Doubt)
        }
        _ => return None,
    };
    Some(Finding { name, advice: Problem::new(cause, remedy), weight: if is_read { Weight::Warning } else { weight } })
}
