//! The MIG instances of one GPU, each with its memory and activity.

use super::driver::{Device, Memory};
use super::error::Result;
use super::profiler::Profiler;
use crate::model::{InstanceId, Partition};
use crate::support::text::Text;

#[derive(Default)]
pub struct Partitions(Vec<KnownPartition>);

struct KnownPartition {
    instance: InstanceId,
    uuid: Text<96>,
    profile: Text<32>,
    /// None if profiling is off, or this GPU has none.
    profiler: Option<Profiler>,
}

impl Partitions {
    /// `instances` is sorted. `longest_span_ns` is the profiler's, and None turns profiling off.
    pub fn read(
        &mut self,
        parent: &Device,
        instances: &[(InstanceId, Device)],
        longest_span_ns: Option<u64>,
        mut read_memory: impl FnMut(&Device) -> Result<Memory>,
        partitions: &mut Vec<Partition>,
    ) -> Result<()> {
        self.0.retain(|known| instances.iter().any(|(instance, _)| *instance == known.instance));
        // Compute instances of one GPU instance share its memory and its counters.
        for same_instance in instances.chunk_by(|one, other| one.0 == other.0) {
            let (instance, device) = &same_instance[0];
            let known = self.identify(*instance, device)?;
            let memory = read_memory(device).ok();
            let mut profile = [None; _];
            if let Some((profiler, longest_span_ns)) = known.profiler.as_mut().zip(longest_span_ns) {
                match profiler.read(parent, Some(*instance), longest_span_ns) {
                    Ok(read) => profile = read,
                    Err(error) if error.is_absent() && !profiler.has_started() => known.profiler = None,
                    // An instance without a compute instance has no data.
                    Err(_) => {}
                }
            }
            partitions.push(Partition {
                instance: *instance,
                uuid: known.uuid,
                profile: known.profile,
                mem_total: memory.map(|memory| memory.total),
                mem_used: memory.map(|memory| memory.used),
                sm_active: profile[0].map(|percent| percent as u8),
                tensor_active: profile[1].map(|percent| percent as u8),
                ..Partition::default()
            });
        }
        Ok(())
    }

    /// An id is reused at once when the GPU is partitioned anew, and the old sample then belongs to another instance.
    fn identify(&mut self, instance: InstanceId, device: &Device) -> Result<&mut KnownPartition> {
        let uuid = device.uuid()?;
        self.0.retain(|known| known.instance != instance || known.uuid == uuid);
        let place = match self.0.iter().position(|known| known.instance == instance) {
            Some(place) => place,
            None => {
                let name = device.name()?.to_string();
                let profile = Text::new(gpu_instance_profile(&name).as_bytes());
                self.0.push(KnownPartition { instance, uuid, profile, profiler: Some(Profiler::default()) });
                self.0.len() - 1
            }
        };
        Ok(&mut self.0[place])
    }
}

/// The name of a MIG device ends in its profile. Where a GPU instance is split, the compute instance's size comes
/// first, as in "1c.3g.71gb".
fn gpu_instance_profile(name: &str) -> &str {
    let profile = name.rsplit_once(" MIG ").map_or("", |(_, profile)| profile);
    match profile.split_once("c.") {
        Some((compute_slices, rest)) if compute_slices.parse::<u8>().is_ok() => rest,
        _ => profile,
    }
}
