//! Writes records into the maps: only what changed, and in an order that keeps readers right at every instant.

mod all_mirrors;
mod checkpoint;
mod events;
mod home_cpu;
mod mirror;

use crate::maps::MapSet;
use crate::schema::{DeviceMetrics, MOST_ENTRIES, Meta, QueuedEvent, Records, Status};
use crate::support::clock::{self, SECOND};
use all_mirrors::AllMirrors;
use checkpoint::CheckpointWriter;
use events::EventWriter;
use home_cpu::HomeCpu;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

/// After a loss, and after another daemon, every write is checked for this long.
const DISTRUST_NS: u64 = 60 * SECOND;

pub struct Publisher {
    maps: AllMirrors,
    events: EventWriter,
    checkpoint: CheckpointWriter,
    home_cpu: HomeCpu,
    sequence: u64,
    restored_entries: u64,
    distrust_until_ns: u64,
}

impl Publisher {
    /// `left` is what an earlier daemon left in the maps, or zeros.
    pub fn new(left: &Records) -> Self {
        let were_written = left.meta.helper_pid != 0;
        Self {
            maps: AllMirrors::new(),
            events: EventWriter::default(),
            checkpoint: CheckpointWriter::default(),
            home_cpu: HomeCpu::continuing(&left.status),
            sequence: left.status.sequence,
            restored_entries: 0,
            distrust_until_ns: if were_written { clock::boot_ns() + DISTRUST_NS } else { 0 },
        }
    }

    /// From now on, writes to exactly these maps.
    pub fn follow(&mut self, maps: &MapSet) -> io::Result<()> {
        self.maps.follow(maps)?;
        self.checkpoint.follow(maps)?;
        self.events.follow(maps)
    }

    /// The number of the newest event.
    pub fn event_sequence(&self) -> u64 {
        self.events.sequence()
    }

    pub fn restored_entries(&self) -> u64 {
        self.restored_entries
    }

    /// Looks at what the maps really hold, so that the next `publish` mends whatever was evicted or changed.
    pub fn audit(&mut self) -> io::Result<()> {
        let lost = self.maps.reload()?;
        self.count_lost(lost);
        Ok(())
    }

    /// The checkpoint comes first, so that whichever write is the last, the next daemon knows what was under way. The
    /// events come last, so that whoever reacts to one finds the maps as it left them.
    pub fn publish(&mut self, checkpoint: &Arc<Vec<u8>>, records: &Records, events: &[QueuedEvent]) -> io::Result<()> {
        self.home_cpu.return_to_it();
        let saved = self.checkpoint.write(checkpoint);
        let written = self.write_snapshot(records);
        let appended = events.iter().try_for_each(|&event| self.events.append(event));
        written.and(saved).and(appended.map_err(|error| io::Error::other(format!("gpu_events: {error}"))))
    }

    /// If this fails, the freshness stamp has not moved on.
    fn write_snapshot(&mut self, records: &Records) -> io::Result<()> {
        self.withdraw_stamp(records.meta.last_update_boottime_ns)?;
        self.sequence = self.sequence.wrapping_add(1) | 1;
        self.write_status(&records.status)?;
        self.change_clock_offset(records.meta.clock_offset_ns)?;

        self.maps.update_hashes(records)?;
        self.silence_slots(|index| records.devices.get(index).is_none_or(|slot| slot.timestamp_ns == 0))?;
        self.maps.update_arrays(records)?;
        self.maps.remove_departed(records)?;
        self.restore_evicted(records)?;

        self.maps.meta.edit(|_, _| Some(records.meta))?;
        self.sequence = self.sequence.wrapping_add(1);
        self.write_status(&records.status)
    }

    fn write_status(&mut self, status: &Status) -> io::Result<()> {
        let Self { sequence, restored_entries, .. } = *self;
        let status = self.home_cpu.noted_in(Status { sequence, restored_entries, ..*status });
        // On arm64, another CPU could otherwise see the sequence and the records change in another order.
        fence(Ordering::SeqCst);
        let written = self.maps.status.edit(|_, _| Some(status));
        fence(Ordering::SeqCst);
        written
    }

    /// A stamp that goes back does so first, so that it never vouches for maps that are being emptied.
    fn withdraw_stamp(&mut self, stamp_ns: u64) -> io::Result<()> {
        self.maps.meta.edit(|_, meta| {
            (stamp_ns < meta.last_update_boottime_ns).then_some(Meta { last_update_boottime_ns: stamp_ns, ..*meta })
        })
    }

    /// A reader subtracts the offset from the timestamp of every busy slot, and must never get a time in the future or
    /// before boot. Whichever of the two were written first, a large step would cause one of those. So no slot is busy
    /// while the offset changes.
    fn change_clock_offset(&mut self, clock_offset_ns: i64) -> io::Result<()> {
        if self.maps.meta.values().any(|meta| meta.clock_offset_ns != clock_offset_ns) {
            self.silence_slots(|_| true)?;
            self.maps.devices.edit(|_, _| Some(DeviceMetrics::default()))?;
            self.maps.meta.edit(|_, meta| Some(Meta { clock_offset_ns, ..*meta }))?;
        }
        Ok(())
    }

    /// A write is not atomic, so a reader could pair an emptied slot's zero timestamp with its old utilization. A busy
    /// slot is therefore first made idle, with the time of boot so that it is no fresh 0%.
    fn silence_slots(&mut self, about_to_be_emptied: impl Fn(usize) -> bool) -> io::Result<()> {
        let boot = self.maps.meta.values().map(|meta| meta.clock_offset_ns).max().unwrap_or(0);
        let silent = DeviceMetrics { timestamp_ns: boot.max(0).cast_unsigned(), ..DeviceMetrics::default() };
        self.maps.devices.edit(|index, slot| (slot.sm_util_pct != 0 && about_to_be_emptied(index)).then_some(silent))
    }

    /// A map whose free nodes an earlier writer scattered over many CPUs evicts at any write, and nothing can gather
    /// them again. Checking each write keeps the gaps short. A CPU that got no nodes keeps only the last entry that it
    /// wrote, so if writing again does not help, the next CPU is tried.
    fn restore_evicted(&mut self, records: &Records) -> io::Result<()> {
        const ROUNDS_AT_HOME: usize = 2;
        const MOST_ROUNDS: usize = 32;
        if clock::boot_ns() >= self.distrust_until_ns {
            return Ok(());
        }
        let mut rewritten = 0;
        for round in 0..MOST_ROUNDS {
            let lost = self.maps.per_pid.reload()? + self.maps.per_pid_per_device.reload()?;
            if lost == 0 {
                break;
            }
            self.count_lost(lost);
            if round >= ROUNDS_AT_HOME {
                self.home_cpu.try_next();
            }
            self.maps.per_pid.update(&records.per_pid)?;
            self.maps.per_pid_per_device.update(&records.per_pid_per_device)?;
            rewritten += lost;
            // More would hold up the stamp.
            if rewritten > 2 * MOST_ENTRIES as u64 {
                break;
            }
        }
        Ok(())
    }

    fn count_lost(&mut self, lost: u64) {
        if lost > 0 {
            self.restored_entries += lost;
            self.distrust_until_ns = clock::boot_ns() + DISTRUST_NS;
        }
    }
}
