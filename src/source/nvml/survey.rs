//! For `--check`: takes every reading once, as the daemon would, and times it.

use super::cadence::{AFTER_PUBLISHING, BEFORE_PUBLISHING, Reading};
use super::driver::{Buffers, Session};
use super::{count_devices, identity, reader::Reader};
use crate::model::{Identity, Kind, Metrics};
use crate::source::Tick;
use crate::support::clock::{self, MILLISECOND, Offset};
use crate::support::problem::Problem;
use std::path::Path;
use std::rc::Rc;

pub struct Survey {
    session: Rc<Session>,
    pub library_version: String,
    pub driver_version: String,
    pub device_count: u32,
}

pub struct GpuReport {
    pub identity: Identity,
    /// Name and nanoseconds.
    pub supported: Vec<(&'static str, u64)>,
    pub unsupported: Vec<&'static str>,
    pub failures: Vec<String>,
}

impl Survey {
    pub fn start(library: &Path) -> Result<Self, Problem> {
        let session = Session::start(library)?;
        let known = |version: super::error::Result<_>| version.map_or("unknown".into(), |text| format!("{text}"));
        Ok(Self {
            library_version: known(session.library_version()),
            driver_version: known(session.driver_version()),
            device_count: count_devices(&session)?,
            session,
        })
    }

    pub fn gpu(&self, index: u32) -> Result<GpuReport, Problem> {
        let mut reader = Reader::new(self.session.device(index).map_err(|error| error.problem("cannot be opened"))?);
        let mut tick = Tick { interval_ns: 100 * MILLISECOND, offset: Offset::default(), ..Tick::default() };
        tick.offset.remeasure();
        let (mut buffers, mut metrics) = (Buffers::default(), Metrics::default());
        let (identity, _) = identity::read(&reader.device);
        let mut report = GpuReport { identity, supported: Vec::new(), unsupported: Vec::new(), failures: Vec::new() };
        for row in BEFORE_PUBLISHING.iter().chain(&AFTER_PUBLISHING) {
            reader.tenants.merge_lists(0);
            let started_ns = clock::boot_ns();
            let result = match row.reading {
                // The daemon skips this call on a GPU without processes.
                Reading::ProcessLoad => {
                    let since_us = tick.offset.to_wall(started_ns.saturating_sub(clock::SECOND)) / 1000;
                    reader.device.process_samples(since_us, &mut buffers).map(drop)
                }
                _ => reader.take(row, &tick, &mut buffers, &mut metrics),
            };
            match result {
                Ok(()) => report.supported.push((name(row.reading), clock::boot_ns() - started_ns)),
                Err(error) if error.is_absent() => report.unsupported.push(name(row.reading)),
                Err(error) if row.reading == Reading::Utilization => return Err(error.problem("cannot be read")),
                Err(error) => report.failures.push(error.to_string()),
            }
        }
        Ok(report)
    }
}

fn name(reading: Reading) -> &'static str {
    match reading {
        Reading::MigMode => "mig-mode",
        Reading::Utilization => "utilization",
        Reading::Memory => "memory",
        Reading::Power => "power",
        Reading::Throttle => "throttle",
        Reading::Temperature => "temperature",
        Reading::SmClock => "sm-clock",
        Reading::MemClock => "mem-clock",
        Reading::Encoder => "encoder",
        Reading::Decoder => "decoder",
        Reading::Nvlink => "nvlink",
        Reading::EccCorrected => "ecc-corrected",
        Reading::EccUncorrected => "ecc-uncorrected",
        Reading::Fan => "fan",
        Reading::ComputeMode => "compute-mode",
        Reading::PowerLimit => "power-limit",
        Reading::Energy => "energy",
        Reading::List(Kind::Compute) => "compute-list",
        Reading::List(Kind::Graphics) => "graphics-list",
        Reading::List(Kind::Mps) => "mps-list",
        Reading::ProcessLoad => "process-utilization",
        Reading::PcieTx => "pcie-tx",
        Reading::PcieRx => "pcie-rx",
    }
}
