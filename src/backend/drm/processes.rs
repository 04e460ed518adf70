//! One card's process lists, from KFD and fdinfo together. A process is a compute process where KFD counts it.

use super::card_files::CardFiles;
use super::cards::{Card, Driver};
use super::clients::{self, Client, ClientReadOptions, Clients};
use super::kfd::Kfd;
use super::shared::Shared;
use crate::backend::failure::Failure;
use crate::backend::interface::{Answer, Listed, Sample};
use crate::host::procfs;
use crate::model::{Kind, Load, Pid};
use crate::support::lock;

const NEEDS_HOST_PIDS: Failure = Failure {
    meaning: "an Intel GPU's processes cannot be found from outside the host's PID namespace",
    remedy: procfs::PID_NAMESPACE_REMEDY,
    ..Failure::unsupported("fdinfo")
};

#[derive(Default)]
pub struct Processes {
    clients: Clients,
}

/// What every list needs to know.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub shared: &'a Shared,
    pub card: Card,
    pub is_partitioned: bool,
}

impl Listing<'_> {
    fn is_compute(&self, kfd: &Kfd, pid: Pid) -> bool {
        kfd.uses_of(self.card.address).any(|used| used.pid == pid)
    }

    /// ROCm opens the node of every GPU that it can see, and so do monitors.
    fn is_graphics(&self, kfd: &Kfd, clients: &[Client]) -> bool {
        let pid = clients[0].pid();
        let has_memory = !kfd.lists(pid) && clients.iter().any(|client| client.memory != Some(0));
        !self.is_compute(kfd, pid) && (has_memory || clients.iter().any(Client::has_used_an_engine))
    }
}

impl Processes {
    fn by_process(&self, shared: &Shared) -> impl Iterator<Item = &[Client]> {
        self.clients.current(shared.interval_ns).chunk_by(|one, other| one.pid() == other.pid())
    }

    pub fn compute_list(&self, listing: Listing<'_>, answer: &mut Answer) -> Result<(), Failure> {
        let Listing { shared, card, is_partitioned } = listing;
        if card.driver != Driver::Amdgpu {
            return match shared.holders {
                Some(_) => Ok(()),
                None => Err(if shared.wants_clients { NEEDS_HOST_PIDS } else { Failure::NOT_ASKED_FOR }),
            };
        }
        let kfd = shared.fresh_kfd();
        if let Some(failure) = kfd.failure(card.address) {
            return Err(failure);
        }
        answer.listed.extend(kfd.uses_of(card.address).map(|used| Listed {
            pid: used.pid,
            kind: Kind::Compute,
            memory: used.memory,
            instance: is_partitioned.then_some(used.node.partition),
        }));
        // fdinfo may or may not show the same bytes. Of two entries, the larger counts.
        for clients in self.by_process(shared).filter(|clients| listing.is_compute(&kfd, clients[0].pid())) {
            answer.listed.push(Listed { instance: None, ..entry(clients, Kind::Compute) });
        }
        Ok(())
    }

    pub fn graphics_list(
        &mut self,
        listing: Listing<'_>,
        files: &CardFiles,
        (is_apu, is_left_alone): (Option<bool>, bool),
        answer: &mut Answer,
    ) -> Result<(), Failure> {
        let Listing { shared, card, is_partitioned } = listing;
        let holders = shared.holders.as_ref().ok_or(Failure::unsupported("fdinfo"))?;
        let mut minors = Vec::new();
        for node in lock(&shared.kfd).nodes_of(card.address) {
            minors.extend(node.render_minor.map(|minor| (minor as u32, is_partitioned.then_some(node.partition))));
        }
        minors.push((card.number, None));
        minors.extend(card.render_minor.map(|minor| (minor, None)));
        let options = ClientReadOptions { files, minors: &minors, is_apu, is_left_alone };
        self.clients.refresh(holders, &options, &shared.history);
        let kfd = lock(&shared.kfd);
        let graphics = self.by_process(shared).filter(|clients| listing.is_graphics(&kfd, clients));
        answer.listed.extend(graphics.map(|clients| entry(clients, Kind::Graphics)));
        Ok(())
    }

    /// ROCm's work never shows as engine time, so its processes get no sample.
    pub fn loads(&self, listing: Listing<'_>, is_asleep: bool, answer: &mut Answer) -> Result<(), Failure> {
        listing.shared.holders.as_ref().ok_or(Failure::unsupported("fdinfo"))?;
        answer.samples_may_be_missing = true;
        let kfd = lock(&listing.shared.kfd);
        for clients in self.by_process(listing.shared).filter(|clients| listing.is_graphics(&kfd, clients)) {
            let (pid, at_ns) = (clients[0].pid(), self.clients.read_at_ns);
            match clients::load_of(clients) {
                Some(load) if load != Load::default() => answer.samples.push(Sample::Taken { pid, at_ns, load }),
                None if !is_asleep => {}
                _ => answer.samples.push(Sample::Idle { pid }),
            }
        }
        Ok(())
    }

    /// What all clients do together, if every one can be seen and measured.
    pub fn total_load(&self, shared: &Shared) -> Option<Load> {
        let clients = self.clients.current(shared.interval_ns);
        let sees_all = shared.holders.as_ref().is_some_and(|holders| holders.is_complete);
        clients::load_of(clients).filter(|_| sees_all && !clients.is_empty())
    }

    /// A GPU does not sleep while a ROCm process uses it, or a client works.
    pub fn keep_gpu_awake(&self, shared: &Shared, card: Card) -> bool {
        let is_working = |clients| clients::load_of(clients).is_some_and(|load| load != Load::default());
        lock(&shared.kfd).uses_of(card.address).next().is_some() || self.by_process(shared).any(is_working)
    }
}

fn entry(clients: &[Client], kind: Kind) -> Listed {
    Listed {
        pid: clients[0].pid(),
        kind,
        memory: clients.iter().map(|client| client.memory).sum(),
        instance: clients.iter().find_map(|client| client.instance),
    }
}
