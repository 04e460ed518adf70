//! The real source: one NVML session at a time, over all its GPUs.

mod cadence;
pub mod device_nodes;
mod driver;
mod error;
mod fallback;
mod gpu;
mod identity;
mod journal;
mod loader;
mod locate;
mod mig;
mod nvlink;
mod reader;
mod slot;
pub mod survey;
mod tenants;
mod xid;

pub use locate::{LibrarySearch, Unavailable};

use super::Tick;
use crate::model::{GpuState, MAX_GPUS, Snapshot};
use crate::support::clock::{self, MILLISECOND};
use crate::support::problem::Problem;
use driver::{Buffers, Session};
use gpu::Context;
use journal::Journal;
use loader::Loader;
use slot::Slot;
use std::path::PathBuf;
use std::rc::Rc;
use xid::XidWatch;

pub struct Nvml {
    loader: Loader,
    open: Option<Open>,
    buffers: Buffers,
    journals: [Journal; MAX_GPUS],
}

struct Open {
    session: Rc<Session>,
    slots: Vec<Slot>,
    xids: XidWatch,
}

impl Nvml {
    pub fn new(search: LibrarySearch) -> Self {
        Self { loader: Loader::new(search), open: None, buffers: Buffers::default(), journals: Default::default() }
    }

    /// Finds and loads the library afresh and enumerates its GPUs. Returns the library's path.
    pub fn open(&mut self, snapshot: &mut Snapshot) -> Result<PathBuf, Unavailable> {
        self.close();
        let (path, session) = self.loader.start()?;
        let count = count_devices(&session)?;
        let slots: Vec<Slot> = (0..count.min(MAX_GPUS as u32)).map(|index| Slot::open(&session, index as u8)).collect();
        if let Some(problem) = none_readable(&slots) {
            return Err(problem.into());
        }
        if count != snapshot.gpu_count {
            // The indices may now mean other GPUs.
            snapshot.gpus = [GpuState::default(); _];
        }
        snapshot.forget_readings();
        snapshot.gpu_count = count;
        snapshot.driver_version = session.driver_version().unwrap_or_default();
        self.open = Some(Open { session, slots, xids: XidWatch::default() });
        Ok(path)
    }

    /// Shuts NVML down and unloads it, so that nothing here holds a GPU or the driver.
    pub fn close(&mut self) {
        self.open = None;
    }

    pub fn poll(&mut self, tick: &Tick, snapshot: &mut Snapshot) {
        let Some(Open { session, slots, xids }) = &mut self.open else { return };
        let mut context = Context { tick, buffers: &mut self.buffers, failed_calls: &mut snapshot.failed_calls };
        snapshot.read_at_ns = None;
        snapshot.processes.clear();
        for (slot, device) in slots.iter_mut().zip(&mut snapshot.gpus) {
            if slot.poll(session, &mut context, device) {
                snapshot.read_at_ns = Some(device.read_at_ns);
            }
            snapshot.processes.extend(slot.gpu.iter().flat_map(|gpu| gpu.reader.tenants.processes()));
        }
        xids.enrol(session, slots, &mut snapshot.gpus, tick.started_ns);
        // Bounded, so that a storm cannot make a snapshot late.
        let until_ns = clock::boot_ns() + (tick.interval_ns / 10).min(2 * MILLISECOND);
        xids.drain(slots, &mut snapshot.gpus, until_ns, |index, xid| self.journals[index].count_xid(xid));
        slots.iter().zip(&mut self.journals).for_each(|(slot, journal)| journal.report(slot));
    }

    /// Why this session should be replaced, if it should.
    pub fn worn_out(&self) -> Option<Problem> {
        let slots = &self.open.as_ref()?.slots;
        let stale = || slots.iter().find(|slot| slot.wants_new_session())?.error;
        none_readable(slots).or_else(|| Some(stale()?.problem("the NVML session has ended")))
    }

    /// Takes this tick's share of the readings that block. Their values go out with the next snapshot.
    pub fn use_slack(&mut self, tick: &Tick, next_tick_ns: u64, snapshot: &mut Snapshot) {
        const CALL_NS: u64 = 25 * MILLISECOND;
        let Some(Open { slots, .. }) = &mut self.open else { return };
        let rows = &cadence::AFTER_PUBLISHING;
        let share = ((slots.len() * rows.len()) as u64).div_ceil(rows[0].period_in_ticks(tick));
        let mut context = Context { tick, buffers: &mut self.buffers, failed_calls: &mut snapshot.failed_calls };
        for taken in 0..share {
            // The first is taken even if it does not fit, or short intervals would never get one.
            if taken > 0 && clock::boot_ns() + CALL_NS > next_tick_ns {
                return;
            }
            let gpus = slots.iter_mut().zip(&mut snapshot.gpus).filter_map(|(slot, device)| {
                let gpu = slot.gpu.as_mut()?;
                Some((gpu.next_slow_reading()?, gpu, device))
            });
            match gpus.min_by_key(|((due_tick, _), ..)| *due_tick) {
                Some(((due_tick, which), gpu, device)) if due_tick <= tick.number => {
                    gpu.take_slow_reading(which, &mut context, device);
                }
                _ => return,
            }
        }
    }
}

fn count_devices(session: &Session) -> Result<u32, Problem> {
    match session.device_count().map_err(|error| error.problem("cannot count the GPUs"))? {
        0 => Err(Problem::new(
            "NVML finds no devices",
            "see that nvidia-smi -L lists a GPU, and that /dev/nvidia* is visible",
        )),
        count => Ok(count),
    }
}

fn none_readable(slots: &[Slot]) -> Option<Problem> {
    let error = slots.first()?.error.filter(|_| slots.iter().all(|slot| slot.gpu.is_none()))?;
    Some(error.problem("no GPU can be read"))
}
