//! The totals of each cgroup that holds a GPU process, and of each of its ancestors.

use super::energy::part_of;
use super::shares::{Shares, Units, WHOLE};
use super::{IdleWatch, ProcessHistory, ProcessLedger, Span};
use crate::model::{Activity, CgroupId, CgroupPlace, GpuSet, HostFacts, Process};
use crate::support::clock::SECOND;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// How long the totals of a cgroup stay after it has been removed.
const KEPT_NS: u64 = 3600 * SECOND;

#[derive(Clone, Copy, Default)]
pub struct CgroupAccount {
    pub id: CgroupId,
    pub place: CgroupPlace,
    pub peak_memory: u64,
    pub held_ns: u64,
    pub busy_ns: u64,
    pub unjudged_ns: u64,
    pub unobserved_ns: u64,
    pub energy_uj: u64,
    pub has_energy: bool,
    pub watch: IdleWatch,
    pub empty_since_ns: Option<u64>,
    pub removed_at_ns: Option<u64>,
    pub memory: u64,
    pub memory_is_complete: bool,
    pub process_count: u32,
    pub gpus: GpuSet,
}

/// What is in and below one cgroup at one step.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// None if there is no GPU process, not even an unseen one.
    activity: Option<Activity>,
    process_count: u32,
    gpus: GpuSet,
    memory: u64,
    lacks_memory: bool,
    held: Units,
    unjudged: Units,
    /// Those on which it has all the processes, and so is judged by the unit's own figure.
    judged_as_one: Units,
    unobserved: Units,
    busy: u64,
    energy_uj: Option<u64>,
}

#[derive(Default)]
pub struct CgroupTree {
    /// Sorted by id.
    accounts: Vec<CgroupAccount>,
    /// The positions of each child and its parent, the deepest first.
    links: Vec<(usize, usize)>,
    pub evicted: u64,
}

impl CgroupTree {
    /// Beyond this many, those without a GPU process make room.
    pub const CAPACITY: usize = 4096;

    pub fn restore(accounts: Vec<CgroupAccount>) -> Self {
        let mut tree = Self { accounts, ..Self::default() };
        tree.index();
        tree
    }

    pub fn accounts(&self) -> &[CgroupAccount] {
        &self.accounts
    }

    /// Writes the parent's path, with a final slash. Returns false if a part of it is not known in full.
    pub fn write_parent_path(&self, account: &CgroupAccount, path: &mut Vec<u8>) -> bool {
        let Some(position) = account.place.parent.and_then(|parent| self.position(parent)) else {
            path.clear();
            return account.place.level == 0;
        };
        let parent = &self.accounts[position];
        let is_known = parent.place.level < account.place.level && self.write_parent_path(parent, path);
        path.extend_from_slice(parent.place.name.bytes());
        path.push(b'/');
        is_known && !parent.place.name.is_full()
    }

    pub(super) fn step(&mut self, host: &HostFacts, processes: &ProcessLedger, shares: &Shares, span: Span) {
        self.open_accounts(host);
        let mut tallies = vec![Tally::default(); self.accounts.len()];
        let mut is_in_doubt = false;
        for (history, entries) in processes.all() {
            is_in_doubt |= history.owner.cgroup_is_in_doubt;
            if let Some(position) = history.owner.cgroup.and_then(|id| self.position(id)) {
                tallies[position].count(history, entries, shares, span);
            }
        }
        for (unit, busy) in shares.joint_work() {
            if let Some((position, first_seen_ns)) = self.sole_holder(unit, processes, shares) {
                let is_held = !span.is_gap && first_seen_ns != span.end_ns;
                let busy = if is_held { busy } else { 0 };
                let joint = Tally { activity: Some(Activity::Busy), judged_as_one: unit, busy, ..Tally::default() };
                tallies[position].add(&joint);
            }
        }
        for &(child, parent) in &self.links {
            let below = tallies[child];
            tallies[parent].add(&below);
        }
        for (account, tally) in self.accounts.iter_mut().zip(&tallies) {
            account.charge(tally, shares, span);
            account.memory_is_complete &= !is_in_doubt;
        }
        self.note_removals(&host.removed_cgroups, span.end_ns);
        self.close_accounts(span.end_ns);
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

    fn open_accounts(&mut self, host: &HostFacts) {
        let unknown = host.new_cgroups.iter().filter(|(id, _)| self.position(**id).is_none());
        let opened: Vec<_> = unknown.map(|(&id, &place)| CgroupAccount { id, place, ..Default::default() }).collect();
        if !opened.is_empty() {
            self.accounts.extend(opened);
            self.index();
        }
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

    fn close_accounts(&mut self, now_ns: u64) {
        let count = self.accounts.len();
        self.accounts.retain(|account| account.removed_at_ns.is_none_or(|at_ns| now_ns < at_ns + KEPT_NS));
        if self.accounts.len() > Self::CAPACITY {
            // The removed go first, then the longest empty. A child is never newer than its parent, and goes before it.
            let mut empty: Vec<_> = self.accounts.iter().filter(|account| account.empty_since_ns.is_some()).collect();
            empty.sort_by_key(|account| {
                (account.removed_at_ns.is_none(), account.empty_since_ns, Reverse(account.place.level))
            });
            let surplus = self.accounts.len() - Self::CAPACITY;
            let evicted: BTreeSet<CgroupId> = empty.iter().take(surplus).map(|account| account.id).collect();
            self.evicted += evicted.len() as u64;
            self.accounts.retain(|account| !evicted.contains(&account.id));
        }
        if self.accounts.len() < count {
            self.index();
        }
    }
}

impl Tally {
    fn count(&mut self, history: &ProcessHistory, entries: &[Process], shares: &Shares, span: Span) {
        let mut own = Tally {
            activity: Some(history.watch.activity),
            process_count: u32::from(!entries.is_empty()),
            gpus: history.listed_on,
            lacks_memory: !history.unseen_on.is_empty(),
            unobserved: history.unseen_on.into(),
            ..Tally::default()
        };
        for process in entries {
            own.memory = own.memory.saturating_add(process.memory.unwrap_or(0));
            own.lacks_memory |= process.memory.is_none();
            // Nothing shows that a newcomer was there for the time that has just passed.
            if history.first_seen_ns == span.end_ns {
                continue;
            }
            let share = shares.of(process);
            if span.is_gap || !share.is_observed {
                own.unobserved.add(share.unit);
                continue;
            }
            own.held.add(share.unit);
            if share.activity == Activity::Unknown {
                own.unjudged.add(share.unit);
            }
            own.busy += share.busy;
            own.energy_uj = sum(own.energy_uj, share.energy_uj);
        }
        self.add(&own);
    }

    fn add(&mut self, other: &Self) {
        self.activity = self.activity.max(other.activity);
        self.process_count += other.process_count;
        self.gpus.0 |= other.gpus.0;
        self.memory = self.memory.saturating_add(other.memory);
        self.lacks_memory |= other.lacks_memory;
        self.held.add(other.held);
        self.unjudged.add(other.unjudged);
        self.judged_as_one.add(other.judged_as_one);
        self.unobserved.add(other.unobserved);
        self.busy += other.busy;
        self.energy_uj = sum(self.energy_uj, other.energy_uj);
    }
}

fn sum(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.or(other).map(|_| one.unwrap_or(0).saturating_add(other.unwrap_or(0)))
}

impl CgroupAccount {
    fn charge(&mut self, tally: &Tally, shares: &Shares, span: Span) {
        let time_of = |fraction: u64| part_of(span.length_ns, fraction, WHOLE);
        let held_ns = time_of(shares.size_of(tally.held));
        let busy_ns = time_of(tally.busy);
        let unjudged_ns =
            time_of(shares.size_of(tally.unjudged.without(tally.judged_as_one))).min(held_ns.saturating_sub(busy_ns));
        let unobserved_ns = time_of(shares.size_of(tally.unobserved.without(tally.held)));
        self.held_ns = self.held_ns.saturating_add(held_ns);
        self.busy_ns = self.busy_ns.saturating_add(busy_ns);
        self.unjudged_ns = self.unjudged_ns.saturating_add(unjudged_ns);
        self.unobserved_ns = self.unobserved_ns.saturating_add(unobserved_ns);
        self.energy_uj = self.energy_uj.saturating_add(tally.energy_uj.unwrap_or(0));
        self.has_energy |= tally.energy_uj.is_some();

        self.memory = tally.memory;
        self.memory_is_complete = !tally.lacks_memory;
        self.peak_memory = self.peak_memory.max(tally.memory);
        self.process_count = tally.process_count;
        self.gpus = tally.gpus;
        self.watch.step(tally.activity.unwrap_or_default(), span);
        if tally.activity.is_some() {
            self.empty_since_ns = None;
            self.removed_at_ns = None;
        } else {
            self.empty_since_ns.get_or_insert(span.end_ns);
        }
    }

    fn note_removal(&mut self, now_ns: u64) {
        if self.empty_since_ns.is_some() {
            self.removed_at_ns.get_or_insert(now_ns);
        }
    }
}
