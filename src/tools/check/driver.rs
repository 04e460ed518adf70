//! Opens the drivers and reads their GPUs for `--check`.

use super::gpus::Judge;
use super::report::{Finding, Report};
use crate::backend::interface::{Absence, Unavailable};
use crate::backend::{self, Backend, Opened, SourceOptions};
use crate::host::pci;
use crate::model::{MAX_GPUS, Origin, Vendor};
use crate::poll::diagnosis::{Cost, Diagnosis, diagnose};
use crate::support::{problem::Problem, text};
use crate::tools::patience::{FOR_A_DRIVER, FOR_A_GPU, Patience};
use crate::tools::text::units;

struct Examination<'a> {
    report: &'a mut Report,
    interval_ns: u64,
    vendors_are_named: bool,
    gpu_count: usize,
    gpus: Vec<Result<Diagnosis, Problem>>,
    patience: Patience,
    /// The backends that did not start. That is a failure only if no other has a GPU.
    unavailable: Vec<(&'static str, Unavailable)>,
}

/// Returns whether the driver answered to the end.
pub fn check(options: &SourceOptions, judge: &Judge, report: &mut Report) -> Result<bool, Problem> {
    let options = SourceOptions { symlink_devices: false, ..options.clone() };
    let mut examination = Examination {
        report,
        interval_ns: options.interval_ns,
        vendors_are_named: options.vendors_are_named,
        gpu_count: 0,
        gpus: Vec::new(),
        patience: Patience::default(),
        unavailable: Vec::new(),
    };
    for backend in backend::select(&options) {
        examination.backend(backend)?;
    }
    judge.report(&examination.gpus, examination.report)?;
    examination.sum_up()?;
    Ok(!examination.patience.has_run_out)
}

impl Examination<'_> {
    fn backend(&mut self, mut backend: Box<dyn Backend>) -> Result<(), Problem> {
        let subject = if backend.origin() == Origin::Drm { "sysfs" } else { "library" };
        match backend.locate() {
            Ok(place) => self.report.add(subject, Finding::Good(place))?,
            Err(unavailable) => {
                self.unavailable.push((subject, unavailable));
                return Ok(());
            }
        }
        let opened =
            self.patience.within(FOR_A_DRIVER, move || backend.open().map_err(|unavailable| unavailable.problem));
        let Opened { session, gpu_count, versions, .. } = match opened {
            Ok(opened) => opened,
            Err(problem) => {
                self.unavailable.push(("driver", problem.into()));
                return Ok(());
            }
        };
        let gpus = text::counted(gpu_count as usize, "GPU", "GPUs");
        self.report.add("driver", Finding::Good(format!("{versions}, {gpus}")))?;
        for problem in session.shortcomings() {
            self.report.add("access", Finding::Warning(problem))?;
        }
        let first = self.gpu_count;
        self.gpu_count += gpu_count as usize;
        for place in first..self.gpu_count.min(MAX_GPUS) {
            let (reader, interval_ns) = (session.reader(place - first), self.interval_ns);
            let diagnosis = self.patience.within(FOR_A_GPU, move || diagnose(reader, place - first, interval_ns));
            self.gpus.push(diagnosis);
        }
        self.patience.close(session).or_else(|problem| self.report.add("driver", Finding::Failure(problem)))
    }

    fn sum_up(&mut self) -> Result<(), Problem> {
        let is_any_readable = self.gpus.iter().any(Result::is_ok);
        let has_nvidia = || pci::discrete_gpus().iter().any(|gpu| gpu.vendor == Vendor::Nvidia);
        let has_others = || pci::discrete_gpus().iter().any(|gpu| gpu.vendor != Vendor::Nvidia);
        for (subject, Unavailable { problem, absence }) in self.unavailable.drain(..) {
            let finding = match absence {
                Absence::NotInstalled if subject == "sysfs" && !self.vendors_are_named && !has_others() => continue,
                _ if !is_any_readable => Finding::Failure(problem),
                Absence::NotInstalled if subject == "library" && !has_nvidia() => {
                    Finding::Skipped("this machine has no NVIDIA GPU".into())
                }
                _ => Finding::Warning(problem),
            };
            self.report.add(subject, finding)?;
        }
        if self.gpu_count == 0 {
            return Ok(());
        }
        if !is_any_readable {
            return self.report.add("GPUs", Finding::Failure(Problem::new("none can be read", "see the lines above")));
        }
        if self.gpu_count > MAX_GPUS {
            let problem = Problem::new("too many for the maps", format!("the first {MAX_GPUS} are published"));
            self.report.add("GPUs", Finding::Warning(problem))?;
        }
        let mut cost = Cost::default();
        for gpu in self.gpus.iter().flatten().filter(|gpu| !gpu.is_slow) {
            cost.primary_ns += gpu.cost.primary_ns;
            cost.secondary_ns += gpu.cost.secondary_ns;
        }
        let [primary, secondary, interval] =
            [cost.primary_ns, cost.secondary_ns, self.interval_ns].map(units::duration);
        let stretch = units::stretch(cost.stretch_pct(self.interval_ns));
        let cost = format!("{primary} of each {interval} for freshness, {secondary} for the rest{stretch}");
        self.report.add("cost", Finding::Note(cost))
    }
}
