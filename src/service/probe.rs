//! `--probe`: the daemon's readings as lines of JSON, where BPF is not allowed.

use super::pipeline::{Output, Pipeline};
use super::signals;
use crate::backend::SourceOptions;
use crate::host;
use crate::ledger::Ledger;
use crate::model::Origin;
use crate::poll::{Poller, Relay, Service};
use crate::schema::Records;
use crate::support::clock::{self, MILLISECOND};
use crate::support::{output, problem::Problem};

pub fn probe(options: &SourceOptions, duration_ns: u64) -> Result<(), Problem> {
    host::join_host_namespace();
    let printer = Printer { duration_ns, end_ns: u64::MAX, line_due_ns: 0 };
    let mut service = Pipeline::new(options, Box::new(printer));
    let relay = Relay::new(service.poller().patience_ns());
    signals::listen(&relay, || {}, || {})?;
    relay.run(service)
}

struct Printer {
    /// Counted from the first snapshot, because a driver can take long to start.
    duration_ns: u64,
    end_ns: u64,
    line_due_ns: u64,
}

impl Output for Printer {
    fn start(&mut self, _: Origin) -> Result<Ledger, Problem> {
        Ok(Ledger::default())
    }

    fn publish(&mut self, records: &Records, _: &Ledger, _: &Poller) -> Result<(), Problem> {
        let now_ns = clock::boot_ns();
        self.end_ns = self.end_ns.min(now_ns.saturating_add(self.duration_ns));
        if now_ns >= self.line_due_ns {
            self.line_due_ns = now_ns + 450 * MILLISECOND;
            if !output::print_if_read(&crate::tools::json_line(records)?)? {
                self.end_ns = now_ns;
            }
        }
        Ok(())
    }

    fn between_ticks(&mut self, _: &Records, _: &Poller, until_ns: u64) -> Option<u64> {
        (clock::boot_ns() < self.end_ns).then_some(until_ns.min(self.end_ns))
    }

    fn stop(&mut self, _: &Records, _: &Ledger, _: &Poller, _: bool) {}
}
