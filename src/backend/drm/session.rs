//! What the cards have in common: their order, KFD, the kernel's events, and the search for clients.

use super::cards::{self, Card, Driver};
use super::clients::{Holders, Sweep};
use super::files::{Directory, after_key};
use super::history::History;
use super::reader::Reader;
use super::shared::Shared;
use super::uevents::{ErrorEvent, Uevents};
use super::{ACCESS_REMEDY, on_host};
use crate::backend::SourceOptions;
use crate::backend::failure::Failure;
use crate::backend::interface::{DriverXid, GpuKey, GpuReader, Session};
use crate::host::procfs;
use crate::model::Xid;
use crate::support::clock::MILLISECOND;
use crate::support::problem::Problem;
use crate::support::text::Text;
use std::path::Path;
use std::sync::{Arc, Mutex};

const SWEEP_BUDGET_NS: u64 = MILLISECOND * 3 / 4;
/// So that the first snapshot has the clients that were there before, and a reload loses none.
const FIRST_SWEEP_NS: u64 = 200 * MILLISECOND;

pub struct DrmSession {
    shared: Arc<Shared>,
    options: SourceOptions,
    /// Sorted by address. One that has vanished keeps its place, so that it shows as lost and the others keep theirs.
    cards: Vec<Card>,
    fingerprint: u64,
    uevents: Option<Uevents>,
    sweep: Option<Sweep>,
}

impl DrmSession {
    pub fn start(options: &SourceOptions, sys: Directory, cards: Vec<Card>, history: Arc<History>) -> Self {
        let uevents = Uevents::listen().ok();
        // In another PID namespace, /proc would give numbers that mean other processes to a BPF program.
        let proc = Directory::open(Path::new("/proc")).ok();
        let holders = proc
            .filter(|_| options.drm_clients && procfs::in_host_pid_namespace())
            .map(|proc| Arc::new(Holders { is_complete: may_look_at_others(&proc), proc, list: Mutex::default() }));
        let mut sweep = holders.clone().map(Sweep::new);
        if let Some(sweep) = &mut sweep {
            sweep.run(FIRST_SWEEP_NS);
        }
        let shared = Shared {
            sys,
            nodes: on_host(options, "dev/dri"),
            interval_ns: options.interval_ns,
            history,
            kfd: Mutex::default(),
            wants_clients: options.drm_clients,
            holders,
            watching: uevents.as_ref().map(drop).ok_or(Failure::unsupported("uevents")),
        };
        Self { shared: Arc::new(shared), options: options.clone(), cards, fingerprint: 0, uevents, sweep }
    }

    fn note_changed_cards(&mut self) {
        let fingerprint = cards::fingerprint(&self.shared.sys);
        if std::mem::replace(&mut self.fingerprint, fingerprint) == fingerprint {
            return;
        }
        let found = cards::find(&self.shared.sys).unwrap_or_default();
        for card in found.into_iter().filter(|card| card.is_wanted_by(&self.options)) {
            match self.cards.binary_search_by_key(&card.address, |known| known.address) {
                Ok(position) => self.cards[position] = card,
                Err(position) => self.cards.insert(position, card),
            }
        }
    }

    /// Notes wedged cards on the way.
    fn next_reset(&self) -> Option<GpuKey> {
        loop {
            let (address, error_event) = self.uevents.as_ref()?.next_error()?;
            if !self.cards.iter().any(|card| card.address == address) {
                continue;
            }
            let history = &self.shared.history;
            match error_event {
                ErrorEvent::Resetting => {}
                ErrorEvent::Recovered => history.set_wedged(address, None),
                ErrorEvent::Wedged => {
                    let found = cards::find(&self.shared.sys).unwrap_or_default();
                    let Some(card) = found.iter().find(|card| card.address == address) else { continue };
                    let status = self.shared.sys.status(&format!("class/drm/card{}", card.number));
                    history.set_wedged(address, status.ok().map(|status| status.stx_ino));
                    continue;
                }
            }
            return Some(GpuKey::PciAddress(Text::new(address.to_string().as_bytes())));
        }
    }

    /// The device cgroup answers without the node being opened, which would wake the GPU.
    fn lacks_access_to(&self, card: &Card) -> bool {
        use nix::unistd::{AccessFlags, eaccess};
        match card.driver {
            Driver::Amdgpu => self.shared.fresh_kfd().failure(card.address).is_some(),
            _ => card
                .render_minor
                .is_some_and(|minor| eaccess(&self.shared.render_node(minor), AccessFlags::R_OK).is_err()),
        }
    }
}

fn may_look_at_others(proc: &Directory) -> bool {
    const CAP_DAC_OVERRIDE_OR_READ_SEARCH: u64 = 1 << 1 | 1 << 2;
    const CAP_SYS_PTRACE: u64 = 1 << 19;
    let mut buffer = vec![0; 16 << 10];
    let status = proc.read("self/status", &mut buffer).unwrap_or_default();
    let effective =
        after_key(status, "CapEff:").and_then(|hex| u64::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
    effective.is_some_and(|bits| bits & CAP_SYS_PTRACE != 0 && bits & CAP_DAC_OVERRIDE_OR_READ_SEARCH != 0)
}

impl Session for DrmSession {
    fn reader(&self, index: usize) -> Box<dyn GpuReader> {
        Box::new(Reader::new(self.shared.clone(), self.cards.get(index).map(|card| card.address)))
    }

    fn gpu_count(&mut self) -> Result<u32, Failure> {
        self.note_changed_cards();
        Ok(self.cards.len() as u32)
    }

    fn next_xid(&mut self) -> Result<Option<DriverXid>, Failure> {
        Ok(self.next_reset().map(|gpu| DriverXid { gpu, xid: Xid::RESET, process: None }))
    }

    fn search_for_clients(&mut self) {
        if let Some(sweep) = &mut self.sweep {
            sweep.run(SWEEP_BUDGET_NS.min(self.shared.interval_ns / 20));
        }
    }

    fn shortcomings(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if let Some(card) = self.cards.iter().find(|card| self.lacks_access_to(card)) {
            let missing =
                if card.driver == Driver::Amdgpu { "ROCm processes and partitions" } else { "memory figures" };
            let cause =
                format!("no access to the render node of the GPU at {}, so its {missing} are missing", card.address);
            problems.push(Problem::new(cause, ACCESS_REMEDY));
        }
        if self.uevents.is_none() {
            problems.push(Problem::new(
                "cannot listen to the kernel's uevents, so resets and wedged GPUs go unnoticed",
                "let the bridge open AF_NETLINK sockets",
            ));
        }
        match &self.shared.holders {
            None if self.shared.wants_clients => problems.push(Problem::new(
                "--drm-clients finds nothing outside the host's PID namespace",
                procfs::PID_NAMESPACE_REMEDY,
            )),
            Some(holders) if !holders.is_complete => problems.push(Problem::new(
                "--drm-clients lacks CAP_SYS_PTRACE or CAP_DAC_READ_SEARCH, and misses most clients",
                "grant both, as the service's drop-in drm-clients.conf does (docs/vendors.md)",
            )),
            _ => {}
        }
        problems
    }
}
