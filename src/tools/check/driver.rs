//! The lines of `--check` about the driver and its GPUs. Any call can hang, so each is made on another thread.

use super::report::{Finding, Report};
use crate::backend::{self, Backend, Opened, SourceOptions, nvml};
use crate::ledger::Ledger;
use crate::model::{MAX_GPUS, Metric, Origin, Vendor};
use crate::poll::diagnosis::{Cost, Diagnosis, diagnose};
use crate::support::{clock, problem::Problem, text};
use crate::tools::text::{units, verdict};
use std::time::Duration;

/// A healthy driver can take ten seconds to start on a machine with many GPUs.
const DRIVER_PATIENCE: Duration = Duration::from_secs(30);
const GPU_PATIENCE: Duration = Duration::from_secs(15);

struct Examination<'a> {
    report: &'a mut Report,
    /// What a daemon has seen, which no reading shows: an Xid, for one.
    ledger: Ledger,
    interval_ns: u64,
    gpu_count: usize,
    readable: usize,
    /// Of the GPUs that the poll thread would read.
    cost: Cost,
    has_hung: bool,
    /// The backends that did not start. That is a failure only if no other has a GPU.
    unavailable: Vec<(&'static str, Problem)>,
}

/// Returns whether the driver answered to the end.
pub fn check(options: &SourceOptions, mut ledger: Ledger, report: &mut Report) -> Result<bool, Problem> {
    let options = SourceOptions { symlink_devices: false, ..options.clone() };
    ledger.rules = options.health_rules.clone();
    let mut examination = Examination {
        report,
        ledger,
        interval_ns: options.interval_ns,
        gpu_count: 0,
        readable: 0,
        cost: Cost::default(),
        has_hung: false,
        unavailable: Vec::new(),
    };
    for backend in backend::select(&options) {
        examination.backend(backend)?;
    }
    examination.sum_up()?;
    Ok(!examination.has_hung)
}

impl Examination<'_> {
    fn backend(&mut self, mut backend: Box<dyn Backend>) -> Result<(), Problem> {
        let subject = if backend.origin() == Origin::Drm { "sysfs" } else { "library" };
        match backend.locate() {
            Ok(place) => self.report.add(subject, Finding::Good(place))?,
            Err(unavailable) => {
                self.unavailable.push((subject, unavailable.problem));
                return Ok(());
            }
        }
        let opened = self.within(DRIVER_PATIENCE, move || backend.open().map_err(|unavailable| unavailable.problem));
        let Opened { session, gpu_count, versions, .. } = match opened {
            Ok(opened) => opened,
            Err(problem) => {
                self.unavailable.push(("driver", problem));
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
            let diagnosis = self.within(GPU_PATIENCE, move || diagnose(reader, place - first, interval_ns));
            for finding in diagnosis.map_or_else(|problem| vec![Finding::Warning(problem)], |found| self.judge(&found))
            {
                self.report.add(&format!("GPU {place}"), finding)?;
            }
        }
        let closed = self.within(DRIVER_PATIENCE, move || {
            drop(session);
            Ok(())
        });
        closed.or_else(|problem| self.report.add("driver", Finding::Failure(problem)))
    }

    fn within<T: Send + 'static>(
        &mut self,
        patience: Duration,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        // The thread is never joined, because it may be stuck in the driver.
        let (sender, outcome) = crossbeam_channel::bounded(1);
        let started = std::thread::Builder::new().spawn(move || sender.send(work()));
        started.map_err(|error| Problem::unexpected("start a thread", error))?;
        outcome.recv_timeout(patience).unwrap_or_else(|_| {
            self.has_hung = true;
            let cause = format!("slow or hung: no answer within {patience:?}");
            Err(Problem::new(cause, "look at the driver's lines in dmesg; a hung driver usually needs a reboot"))
        })
    }

    /// A sick GPU does not keep the bridge from running, so none of these is a failure.
    fn judge(&mut self, diagnosis: &Diagnosis) -> Vec<Finding> {
        let state = &diagnosis.state;
        let known = self.ledger.gpus.iter().find(|history| history.identity.uuid == state.identity.uuid);
        let mut history =
            known.filter(|_| !state.identity.uuid.is_empty()).map(|known| known.health).unwrap_or_default();
        history.step(state, false, std::iter::empty(), &self.ledger.rules, clock::boot_ns(), self.interval_ns);
        let mut findings = vec![self.describe(diagnosis)];
        let mut offset = clock::Offset::default();
        offset.remeasure();
        findings.extend(
            verdict::findings(&history.verdict, offset).into_iter().map(|found| Finding::Warning(found.advice)),
        );
        let is_mig = state.identity.vendor == Some(Vendor::Nvidia) && state.metrics[Metric::MigEnabled] == Some(1);
        findings.extend(is_mig.then(nvml::mig_monitor_problem).flatten().map(Finding::Warning));
        findings
    }

    fn describe(&mut self, diagnosis: &Diagnosis) -> Finding {
        let Diagnosis { state, supported, unsupported, failures, cost, is_slow } = diagnosis;
        self.readable += 1;
        let timed: Vec<String> =
            supported.iter().map(|(name, took_ns)| format!("{name} {}", units::duration(*took_ns))).collect();
        let mut line = format!("{} at {}: {}", state.identity.name, state.identity.pci_address, timed.join(", "));
        if !unsupported.is_empty() {
            line += &format!("; not supported: {}", unsupported.join(", "));
        }
        if *is_slow {
            let cause = format!("{line}; slow: it is left out whenever its answers come too late");
            return Finding::Warning(Problem::new(cause, "look at dmesg, or raise --poll-interval"));
        }
        self.cost.vital_ns += cost.vital_ns;
        self.cost.extras_ns += cost.extras_ns;
        match failures.is_empty() {
            true => Finding::Good(line),
            false => {
                Finding::Warning(Problem::new(format!("{line}; failing: {}", failures.join(", ")), "look at dmesg"))
            }
        }
    }

    fn sum_up(&mut self) -> Result<(), Problem> {
        for (subject, problem) in self.unavailable.drain(..) {
            let finding = if self.readable > 0 { Finding::Warning(problem) } else { Finding::Failure(problem) };
            self.report.add(subject, finding)?;
        }
        if self.gpu_count == 0 {
            return Ok(());
        }
        if self.readable == 0 {
            return self.report.add("GPUs", Finding::Failure(Problem::new("none can be read", "see the lines above")));
        }
        if self.gpu_count > MAX_GPUS {
            let problem = Problem::new("too many for the maps", format!("the first {MAX_GPUS} are published"));
            self.report.add("GPUs", Finding::Warning(problem))?;
        }
        let [vital, extras, interval] =
            [self.cost.vital_ns, self.cost.extras_ns, self.interval_ns].map(units::duration);
        let stretch = units::stretch(self.cost.stretch_pct(self.interval_ns));
        let cost = format!(
            "a tick of {interval} needs {vital} in the driver for freshness and {extras} for the rest; {stretch}"
        );
        self.report.add("cost", Finding::Note(cost))
    }
}
