//! One driver's GPUs, by index. The driver numbers them afresh whenever one comes or goes, so a GPU's timing and a job
//! that is still out with it follow the identity that it tells when it is opened.

use super::gpu::Gpu;
use super::request::Request;
use super::ticker::Tick;
use super::workers::WorkerId;
use crate::backend::interface::{GpuKey, Session};
use crate::model::{Identity, MAX_GPUS};

#[derive(Default)]
pub struct Roster {
    /// As the driver counts them, so possibly more than the maps hold.
    pub gpu_count: u32,
    /// In the driver's order.
    pub counted: Vec<Gpu>,
    /// Known from before the GPUs were numbered afresh. Each stays until it is found or no GPU is left that it could
    /// be, and in any case while it has a job out.
    displaced: Vec<Gpu>,
    /// Readers that are no longer used. Dropping one calls the driver, so only a job may do it.
    pub retired: Vec<Box<dyn Send>>,
    pub failed_calls: u64,
}

impl Roster {
    pub fn all(&self) -> impl Iterator<Item = &Gpu> {
        self.counted.iter().chain(&self.displaced)
    }

    pub fn index_of(&self, key: &GpuKey) -> Option<usize> {
        self.counted.iter().enumerate().position(|(index, gpu)| match key {
            GpuKey::Uuid(uuid) => gpu.identity.uuid == *uuid,
            GpuKey::PciAddress(address) => gpu.identity.pci_address == *address,
            GpuKey::Index(wanted) => index == *wanted,
        })
    }

    /// Gives each index a new reader. If the count is the same, each GPU is expected where it was.
    pub fn enumerate(&mut self, session: &dyn Session, gpu_count: u32) {
        self.detach();
        if gpu_count != self.gpu_count {
            self.displaced.append(&mut self.counted);
            self.counted.resize_with(MAX_GPUS.min(gpu_count as usize), Gpu::new);
            self.gpu_count = gpu_count;
        }
        for (index, gpu) in self.counted.iter_mut().enumerate() {
            gpu.attach(Request::new(session.reader(index), index));
        }
    }

    pub fn detach(&mut self) {
        for request in self.counted.iter_mut().filter_map(Gpu::detach) {
            self.retired.push(request);
        }
    }

    pub fn forget_values(&mut self) {
        self.counted.iter_mut().for_each(Gpu::forget_values);
    }

    pub fn take_back(&mut self, id: WorkerId, request: Box<Request>, tick: &Tick, stamp_ns: u64, now_ns: u64) {
        let Some(gpu) = self.counted.iter_mut().chain(&mut self.displaced).find(|gpu| gpu.id == id) else {
            return self.retired.push(request);
        };
        let failures = request.attempts.iter().filter_map(|attempt| attempt.result.err());
        let fails_again_to_open = request.failure_to_open.is_some() && gpu.failure().is_some();
        self.failed_calls += failures.filter(|failure| !failure.is_absent()).count() as u64;
        self.failed_calls += u64::from(fails_again_to_open);

        let (expected, index) = (gpu.identity, request.index);
        let was_opening = gpu.is_opening();
        if let Some(outdated) = gpu.take_back(request, tick, stamp_ns, now_ns) {
            self.retired.push(outdated);
        } else if was_opening && gpu.is_open() {
            if expected.is_known() && !expected.is_same_card(&gpu.identity) {
                self.forget_identities_of_unopened();
            }
            self.recognise(index);
        }
    }

    /// One GPU was not where it was expected, so those that have not been opened yet may have moved too. Above all,
    /// the index of a GPU that hangs may now be a healthy one's.
    fn forget_identities_of_unopened(&mut self) {
        for gpu in self.counted.iter_mut().filter(|gpu| !gpu.is_open() && !gpu.is_opening()) {
            let Some(request) = gpu.detach() else { continue };
            self.displaced.push(std::mem::replace(gpu, Gpu::new()));
            gpu.attach(request);
        }
    }

    fn recognise(&mut self, index: usize) {
        let Some(gpu) = self.counted.get_mut(index) else { return };
        if let Some(earlier) = self.displaced.iter_mut().find(|earlier| earlier.identity.is_same_card(&gpu.identity)) {
            gpu.inherit(earlier);
            earlier.identity = Identity::default();
        }
    }

    /// A GPU that hangs cannot tell who it is. If as many hang now as did before the GPUs were numbered afresh, they
    /// are taken for those, in the same order.
    pub fn settle(&mut self) {
        let is_nameless = |gpu: &Gpu| !gpu.identity.is_known();
        let hangs_by_name = |gpu: &Gpu| gpu.call().is_some() && !is_nameless(gpu);
        let mut nameless: Vec<&mut Gpu> = self.counted.iter_mut().filter(|gpu| is_nameless(gpu)).collect();
        let mut hung: Vec<&mut Gpu> = self.displaced.iter_mut().filter(|gpu| hangs_by_name(gpu)).collect();
        if nameless.len() == hung.len() && nameless.iter().all(|gpu| gpu.is_opening()) {
            for (gpu, earlier) in nameless.iter_mut().zip(&mut hung) {
                gpu.inherit(earlier);
                earlier.identity = Identity::default();
            }
        }
        let may_be_found = self.has_unidentified();
        self.displaced.retain(|gpu| gpu.call().is_some() || may_be_found && !is_nameless(gpu));
    }

    /// Whether a GPU is still being opened for the first time.
    pub fn has_unidentified(&self) -> bool {
        self.counted.iter().any(|gpu| !gpu.identity.is_known() && !gpu.is_open() && gpu.failure().is_none())
    }
}
