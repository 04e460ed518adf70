//! What `--gpu-health` concludes from the maps, before it is put into one format or another.

use crate::cli::GpuHealthOptions;
use crate::maps::directory::{self, Idle};
use crate::model::Verdict;
use crate::schema::*;
use crate::support::{clock::Offset, problem::Problem, text};
use crate::tools::text::verdict::{self, Finding};
use crate::tools::view::{Gpu, View};

#[derive(Default)]
pub struct Assessment {
    /// Why the data is not fresh.
    pub stale: Option<Problem>,
    /// A bridge is reading the GPUs or trying to, so its verdicts hold even if the data is stale.
    pub is_watched: bool,
    pub is_mock: bool,
    /// Why `--expect-gpus` is not met.
    pub shortfall: Option<Problem>,
    pub gpus: Vec<JudgedGpu>,
}

pub struct JudgedGpu {
    pub index: usize,
    pub info: DeviceInfo,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
}

impl Assessment {
    pub fn take(options: &GpuHealthOptions) -> Self {
        let writer = directory::writer(&options.pin_dir);
        let mut assessment = match View::read(&options.pin_dir) {
            Ok(view) => Self::of(&view, writer.as_ref().map(|writer| writer.pid), options),
            Err(problem) => Self { stale: Some(problem), ..Self::default() },
        };
        if writer.is_some_and(|writer| writer.idle == Some(Idle::Waiting)) {
            assessment.shortfall = too_few(0, options.expected_gpus);
        }
        assessment
    }

    fn of(view: &View, writer_pid: Option<u32>, options: &GpuHealthOptions) -> Self {
        let Some(status) = view.status() else {
            let problem = Problem::new("the Go daemon writes these maps, and judges no GPU", "start this one instead");
            return Self { stale: Some(problem), ..Self::default() };
        };
        let is_polling = matches!(status.state, STATE_PUBLISHING | STATE_RECOVERING);
        let shortfall = if view.is_mock() && options.expected_gpus.is_some() {
            Some(Problem::new("no real GPU was counted: this is MOCK data", "run the bridge with --mode=real"))
        } else {
            let counted = view.records.meta.n_devices.saturating_add(status.dropped_devices);
            too_few(counted as usize, options.expected_gpus)
        };
        Self {
            stale: view.staleness().map(|why| Problem::new(why, "see the bridge's log")),
            is_watched: view.is_fresh() || is_polling && writer_pid == Some(status.helper_pid),
            is_mock: view.is_mock(),
            // An old count says nothing about now.
            shortfall: shortfall.filter(|_| view.is_fresh()),
            gpus: view.gpus().filter_map(|gpu| JudgedGpu::of(&gpu, view, options)).collect(),
        }
    }

    pub fn is_fit(&self) -> bool {
        self.stale.is_none() && self.shortfall.is_none() && self.gpus.iter().all(JudgedGpu::is_fit)
    }

    /// "8 GPUs are fit".
    pub fn all_fit(&self) -> String {
        let mock = if self.is_mock { " (MOCK data)" } else { "" };
        format!("{} fit{mock}", text::counted(self.gpus.len(), "GPU is", "GPUs are"))
    }
}

fn too_few(counted: usize, expected: Option<usize>) -> Option<Problem> {
    let expected = expected.filter(|&expected| counted < expected)?;
    Some(Problem::new(
        format!("found {}, expected {expected}", text::counted(counted, "GPU", "GPUs")),
        "compare with lspci, and look at the driver's lines in dmesg",
    ))
}

impl JudgedGpu {
    fn of(gpu: &Gpu<'_>, view: &View, options: &GpuHealthOptions) -> Option<Self> {
        let (info, mut verdict) = (*gpu.info?, gpu.verdict()?);
        verdict.warnings = verdict.warnings.without(options.ignored_warnings);
        let mut findings = verdict::findings(&verdict, Offset(view.records.meta.clock_offset_ns));
        let is_read = info.valid_fields & VALID_TIMESTAMP_NS != 0;
        if is_read && info.vendor == VENDOR_NVIDIA && !view.is_mock() && info.valid_fields & VALID_XIDS == 0 {
            let advice = Problem::new("reports no Xids to the bridge", "look for them in dmesg; --check says why");
            findings.push(Finding { name: "xids-unheard", advice, makes_unfit: false });
        }
        findings.extend(silence(&info).map(|(name, advice)| Finding { name, advice, makes_unfit: !is_read }));
        Some(Self { index: gpu.index, info, verdict, findings })
    }

    pub fn is_fit(&self) -> bool {
        self.findings.iter().all(|finding| !finding.makes_unfit)
    }
}

/// Why a GPU is not being read as it should be, with the name of that.
fn silence(info: &DeviceInfo) -> Option<(&'static str, Problem)> {
    let look_at_dmesg = "look at the driver's lines in dmesg; a hung GPU usually needs a reboot";
    let (name, cause, remedy) = match info.pace {
        PACE_HUNG => ("hung", "does not answer", look_at_dmesg),
        PACE_SLOW => ("slow", "answers slowly", look_at_dmesg),
        _ if info.health == HEALTH_UNKNOWN => ("unread", "is not being read", "see the bridge's log"),
        _ => return None,
    };
    Some((name, Problem::new(cause, remedy)))
}
