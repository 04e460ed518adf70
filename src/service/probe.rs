//! `--probe`: the daemon's readings as lines of JSON, where BPF is not allowed.

use super::{link::Link, schedule::Schedule};
use crate::ledger::Ledger;
use crate::model::Snapshot;
use crate::records::{Builder, Circumstances};
use crate::schema::STATE_PUBLISHING;
use crate::source::{SourceOptions, Tick, host::Owners};
use crate::support::clock::{self, MILLISECOND};
use crate::support::{output, problem::Problem};
use std::time::Duration;

pub fn probe(options: &SourceOptions, duration_ns: u64) -> Result<(), Problem> {
    let (mut link, mut snapshot, mut owners) = (Link::new(options), Snapshot::default(), Owners::new());
    let (mut ledger, mut builder) = (Ledger::default(), Builder::default());
    let mut tick = Tick { interval_ns: options.interval_ns, ..Tick::default() };
    let mut schedule = Schedule::new(options.interval_ns);
    link.connect_if_due(&mut snapshot)?;
    schedule.restart(clock::boot_ns());
    let (end_ns, mut line_due_ns) = (clock::boot_ns().saturating_add(duration_ns), 0);
    loop {
        tick.started_ns = clock::boot_ns();
        tick.number = schedule.begin_tick(tick.started_ns);
        tick.offset.remeasure();
        link.connect_if_due(&mut snapshot)?;
        link.poll(&tick, &mut snapshot);
        owners.identify(&mut snapshot);
        ledger.step(&snapshot);
        let circumstances = Circumstances {
            origin: link.origin(),
            state: STATE_PUBLISHING,
            helper_pid: std::process::id(),
            offset: tick.offset,
            interval_ns: options.interval_ns,
            tick_ns: clock::boot_ns() - tick.started_ns,
            overruns: schedule.skipped(),
        };
        let records = builder.build(&snapshot, &ledger, &circumstances);
        for gpu in &mut snapshot.gpus {
            gpu.new_xids = Default::default();
        }
        if tick.started_ns >= line_due_ns {
            line_due_ns = tick.started_ns + 450 * MILLISECOND;
            if !output::print_if_read(&crate::inspect::json_line(records)?)? {
                return Ok(());
            }
        }
        if schedule.due_ns() > end_ns {
            return Ok(());
        }
        link.use_slack(&tick, schedule.due_ns(), &mut snapshot);
        std::thread::sleep(Duration::from_nanos(schedule.due_ns().saturating_sub(clock::boot_ns())));
    }
}
