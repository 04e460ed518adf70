//! Readings through MIG instances, for a GPU whose parent handle answers "no permission".

use super::driver::{Buffers, Device, Memory};
use super::error::{Error, Result};
use crate::backend::interface::Listed;
use crate::ffi;
use crate::model::{InstanceId, Kind};

#[derive(Default)]
pub struct Instances {
    /// Each with its GPU instance id. Compute instances of one GPU instance share that id and its memory.
    devices: Vec<(InstanceId, Device)>,
    current: bool,
}

impl Instances {
    /// Handles go stale when instances are reconfigured.
    pub fn expire(&mut self) {
        self.current = false;
    }

    pub fn is_needed_after(error: Error, mig_enabled: bool) -> bool {
        mig_enabled && error.code == ffi::NO_PERMISSION
    }

    pub fn refresh(&mut self, parent: &Device) -> Result<&[(InstanceId, Device)]> {
        if !self.current {
            self.devices.clear();
            for slot in 0..parent.mig_slots()? as u32 {
                match parent.mig_device(slot) {
                    Ok(Some(device)) => self.devices.push((InstanceId(device.gpu_instance()? as u8), device)),
                    Ok(None) | Err(Error { code: ffi::NO_PERMISSION, .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            self.devices.sort_by_key(|(instance, _)| *instance);
            self.current = true;
        }
        Ok(&self.devices)
    }

    /// The sum over the visible instances, or None if there are none.
    pub fn memory(
        &mut self,
        parent: &Device,
        mut read: impl FnMut(&Device) -> Result<Memory>,
    ) -> Result<Option<Memory>> {
        let mut sum: Option<Memory> = None;
        for same_instance in self.refresh(parent)?.chunk_by(|one, other| one.0 == other.0) {
            let part = read(&same_instance[0].1)?;
            sum = Some(sum.map_or(part, |sum| Memory {
                total: sum.total + part.total,
                used: sum.used + part.used,
                reserved: sum.reserved.zip(part.reserved).map(|(one, other)| one + other),
            }));
        }
        Ok(sum)
    }

    pub fn list(&mut self, parent: &Device, kind: Kind, buffers: &mut Buffers, listed: &mut Vec<Listed>) -> Result<()> {
        for (id, device) in self.refresh(parent)? {
            let first = listed.len();
            device.list_processes(kind, buffers, listed)?;
            for entry in listed.iter_mut().skip(first) {
                entry.instance = Some(*id);
            }
        }
        Ok(())
    }
}
