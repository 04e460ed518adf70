//! The accounts of each cgroup that holds a GPU process or an allocation, and of each of its ancestors.

use super::account::Account;
use super::processes::ProcessLedger;
use super::shares::{Shares, Units};
use super::span::Span;
use super::tally::Tally;
use super::workload::Workload;
use crate::model::{Activity, CgroupId, CgroupPlace, EmptyCgroups, GpuId, HostFacts, Xid};
use crate::support::clock::SECOND;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How long the totals of a cgroup stay after it has been removed.
const KEPT_NS: u64 = 3600 * SECOND;

#[derive(Default, Serialize, Deserialize)]
pub struct CgroupTree {
    /// Sorted by id.
    accounts: Vec<Account>,
    pub evicted: u64,
    /// The positions of each child and its parent, the deepest first.
    #[serde(skip)]
    links: Vec<(usize, usize)>,
    /// Those that must not make room, because they have been allocated a GPU.
    #[serde(skip)]
    kept: BTreeSet<CgroupId>,
    /// At the latest step: the work of each unit that is known only of all its processes, with their common cgroup.
    #[serde(skip)]
    pub(super) joint_work: Vec<(CgroupId, GpuId, Tally)>,
    /// The workloads that have made room, until their bills are closed.
    #[serde(skip)]
    pub(super) evicted_workloads: Vec<Account>,
}

impl CgroupTree {
    /// Beyond this many, those without a GPU process make room.
    pub const CAPACITY: usize = 4096;

    /// They must be sorted by id.
    pub fn new(accounts: Vec<Account>) -> Self {
        Self { accounts, ..Self::default() }
    }

    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    pub fn account(&self, id: CgroupId) -> Option<&Account> {
        self.accounts.get(self.position(id)?)
    }

    pub fn account_mut(&mut self, id: CgroupId) -> Option<&mut Account> {
        self.position(id).map(|position| &mut self.accounts[position])
    }

    pub(super) fn accounts_mut(&mut self) -> impl Iterator<Item = &mut Account> {
        self.accounts.iter_mut()
    }

    /// By id.
    pub fn workloads(&self) -> impl Iterator<Item = (&Account, &Workload)> {
        self.accounts.iter().filter_map(|account| Some((account, account.workload.as_deref()?)))
    }

    pub(super) fn workloads_mut(&mut self) -> impl Iterator<Item = (CgroupId, &mut Workload)> {
        self.accounts.iter_mut().filter_map(|account| Some((account.id, account.workload.as_deref_mut()?)))
    }

    pub(super) fn workload_mut(&mut self, id: CgroupId) -> Option<&mut Workload> {
        self.account_mut(id)?.workload.as_deref_mut()
    }

    /// The workloads that this cgroup is or lies in, the innermost first.
    pub fn enclosing_workloads(&self, id: CgroupId) -> impl Iterator<Item = (CgroupId, &Workload)> {
        self.ancestry(id).filter_map(|account| Some((account.id, account.workload.as_deref()?)))
    }

    /// That cgroup, and then its ancestors.
    pub fn ancestry(&self, id: CgroupId) -> impl Iterator<Item = &Account> {
        std::iter::successors(self.account(id), |child| {
            self.account(child.place.parent?).filter(|parent| parent.place.level < child.place.level)
        })
    }

    pub(super) fn keep_open(&mut self, places: &BTreeMap<CgroupId, CgroupPlace>) {
        self.open_accounts(places);
        self.kept = places.keys().copied().collect();
    }

    pub(super) fn blame(&mut self, id: CgroupId, xid: Xid, count: u64) {
        let positions: Vec<usize> = self.ancestry(id).filter_map(|account| self.position(account.id)).collect();
        for position in positions {
            let account = &mut self.accounts[position];
            account.caused_errors = account.caused_errors.saturating_add(count);
            account.last_caused = xid;
        }
    }

    /// Nothing tells when a cgroup is removed, so those without a GPU process are looked for in batches. This gives
    /// one of that many batches.
    pub fn empty_cgroups(&self, batch: usize, batches: usize) -> Vec<EmptyCgroups> {
        let mut by_parent: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for &(child, parent) in &self.links {
            let account = &self.accounts[child];
            // Siblings with cut names share a batch, because one listing of their parent finds them all.
            let own_batch = if account.place.name.is_full() { parent } else { child } % batches;
            if own_batch == batch && account.empty_since_ns.is_some() && account.removed_at_ns.is_none() {
                by_parent.entry(parent).or_default().push((account.id, account.place.name));
            }
        }
        let with_path = |(parent, children)| Some(EmptyCgroups { parent_path: self.path_of(parent)?, children });
        by_parent.into_iter().filter_map(with_path).collect()
    }

    /// With a final slash. None if a part of it is not known in full.
    fn path_of(&self, position: usize) -> Option<Vec<u8>> {
        let place = &self.accounts[position].place;
        if place.level == 0 {
            return Some(b"/".into());
        }
        let parent = self.position(place.parent?).filter(|&parent| self.accounts[parent].place.level < place.level)?;
        let mut path = self.path_of(parent).filter(|_| !place.name.is_full())?;
        path.extend_from_slice(place.name.bytes());
        path.push(b'/');
        Some(path)
    }

    /// Returns whether it has closed any account.
    pub(super) fn step(&mut self, host: &HostFacts, processes: &ProcessLedger, shares: &Shares, span: Span) -> bool {
        if span.is_gap {
            // A tree that was saved has no links yet.
            self.index();
        }
        let opened = self.open_accounts(&host.new_cgroups);
        self.joint_work.clear();
        let mut tallies = vec![Tally::default(); self.accounts.len()];
        let mut is_in_doubt = false;
        for (history, entries) in processes.all() {
            is_in_doubt |= history.owner.cgroup_is_in_doubt;
            if let Some(position) = history.owner.cgroup.and_then(|id| self.position(id)) {
                tallies[position].count_process(history, entries, shares, span);
            }
        }
        for (gpu, unit, busy) in shares.joint_work() {
            if let Some((position, first_seen_ns)) = self.sole_holder(unit, processes, shares) {
                let is_held = !span.is_gap && first_seen_ns != span.end_ns;
                let busy = if is_held { busy } else { 0 };
                let joint = Tally { activity: Some(Activity::Busy), judged_as_one: unit, busy, ..Tally::default() };
                tallies[position].add(&joint);
                self.joint_work.push((self.accounts[position].id, gpu, joint));
            }
        }
        for &(child, parent) in &self.links {
            let below = tallies[child];
            tallies[parent].add(&below);
        }
        for (account, tally) in self.accounts.iter_mut().zip(&tallies) {
            account.charge(tally, shares, span);
            account.current.memory_is_complete &= !is_in_doubt;
            account.lacks_beginning |= tally.was_found_running && opened.contains(&account.id);
        }
        self.note_removals(&host.removed_cgroups, span.end_ns);
        self.close_accounts(span.end_ns)
    }

    fn position(&self, id: CgroupId) -> Option<usize> {
        self.accounts.binary_search_by_key(&id, |account| account.id).ok()
    }

    /// The deepest cgroup that has every process on that unit, and when the first of them was seen.
    fn sole_holder(&self, unit: Units, processes: &ProcessLedger, shares: &Shares) -> Option<(usize, u64)> {
        let (mut holder, mut first_seen_ns) = (None, u64::MAX);
        for (history, _) in processes.listed().filter(|(_, entries)| shares.has_entry_on(unit, entries)) {
            let position = self.position(history.owner.cgroup?)?;
            holder = Some(self.common_ancestor(holder.unwrap_or(position), position)?);
            first_seen_ns = first_seen_ns.min(history.first_seen_ns);
        }
        Some((holder?, first_seen_ns))
    }

    fn common_ancestor(&self, mut one: usize, mut other: usize) -> Option<usize> {
        let level = |position: usize| self.accounts[position].place.level;
        while one != other {
            let deeper = if level(one) > level(other) { &mut one } else { &mut other };
            let parent = self.position(self.accounts[*deeper].place.parent?)?;
            *deeper = Some(parent).filter(|&parent| level(parent) < level(*deeper))?;
        }
        Some(one)
    }

    /// Returns those that are new.
    fn open_accounts(&mut self, places: &BTreeMap<CgroupId, CgroupPlace>) -> BTreeSet<CgroupId> {
        let opened: BTreeSet<CgroupId> = places.keys().copied().filter(|&id| self.position(id).is_none()).collect();
        if !opened.is_empty() {
            self.accounts.extend(opened.iter().map(|&id| Account { id, place: places[&id], ..Account::default() }));
            self.index();
        }
        opened
    }

    fn index(&mut self) {
        self.accounts.sort_by_key(|account| account.id);
        let level = |position: usize| self.accounts[position].place.level;
        let link_of = |child: usize| Some((child, self.position(self.accounts[child].place.parent?)?));
        let mut links: Vec<_> = (0..self.accounts.len()).filter_map(link_of).collect();
        links.retain(|&(child, parent)| level(parent) < level(child));
        links.sort_by_key(|&(child, _)| Reverse(level(child)));
        self.links = links;
    }

    fn note_removals(&mut self, removed: &[CgroupId], now_ns: u64) {
        if removed.is_empty() {
            return;
        }
        for &id in removed {
            if let Some(position) = self.position(id) {
                self.accounts[position].note_removal(now_ns);
            }
        }
        for &(child, parent) in self.links.iter().rev() {
            if self.accounts[parent].removed_at_ns.is_some() {
                self.accounts[child].note_removal(now_ns);
            }
        }
    }

    fn close_accounts(&mut self, now_ns: u64) -> bool {
        let count = self.accounts.len();
        self.accounts.retain(|account| account.removed_at_ns.is_none_or(|at_ns| now_ns < at_ns + KEPT_NS));
        if self.accounts.len() > Self::CAPACITY {
            // The removed go first, then the longest empty. A child is never newer than its parent, and goes before it.
            let may_go = |account: &&Account| account.empty_since_ns.is_some() && !self.kept.contains(&account.id);
            let mut empty: Vec<_> = self.accounts.iter().filter(may_go).collect();
            empty.sort_by_key(|account| {
                (account.removed_at_ns.is_none(), account.empty_since_ns, Reverse(account.place.level))
            });
            let surplus = self.accounts.len() - Self::CAPACITY;
            let evicted: BTreeSet<CgroupId> = empty.iter().take(surplus).map(|account| account.id).collect();
            self.evicted += evicted.len() as u64;
            let gone = self.accounts.extract_if(.., |account| evicted.contains(&account.id));
            self.evicted_workloads.extend(gone.filter(|account| account.workload.is_some()));
        }
        let has_closed = self.accounts.len() < count;
        if has_closed {
            self.index();
        }
        has_closed
    }
}
