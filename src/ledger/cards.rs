//! Which card is which. Nothing else decides that: here a card gets its `GpuId`, is found again at whatever index its
//! driver gives it, and is declared missing.

use super::gpus::{GpuHistory, Presence};
use crate::model::{Condition, Fault, GpuId, GpuIndex, GpuState, Identity, Numbering, OnBus, Set, Snapshot};
use crate::support::text::Text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Default, Serialize, Deserialize)]
pub struct Cards {
    /// In the order in which they were first seen.
    histories: Vec<GpuHistory>,
    numbering: Numbering,
    /// They are from an earlier boot, and none has been seen since. The disk may be in another machine by now.
    may_be_another_machines: bool,
    /// Ids that were taken from a card that is gone, and to which nothing may refer any more.
    #[serde(skip)]
    pub(super) reused_ids: Vec<GpuId>,
}

impl Cards {
    pub fn numbering(&self) -> &Numbering {
        &self.numbering
    }

    pub fn get(&self, id: GpuId) -> Option<&GpuHistory> {
        self.histories.iter().find(|history| history.id == id)
    }

    pub fn get_mut(&mut self, id: GpuId) -> Option<&mut GpuHistory> {
        self.histories.iter_mut().find(|history| history.id == id)
    }

    /// Those that the machine has or should have.
    pub fn expected(&self) -> impl Iterator<Item = &GpuHistory> {
        self.histories.iter().filter(|history| history.presence != Presence::Gone)
    }

    pub fn by_index(&self) -> impl Iterator<Item = (GpuIndex, &GpuHistory)> {
        self.numbering.iter().filter_map(|(index, id)| Some((index, self.get(id)?)))
    }

    /// None unless a driver counts it: the place of an absent card may have been another card's index.
    pub fn own_index(&self, history: &GpuHistory) -> Option<GpuIndex> {
        self.numbering.index(history.id).filter(|_| history.presence == Presence::Counted)
    }

    /// Gives the card the next index, unless it is gone.
    pub fn add(&mut self, identity: Identity, presence: Presence) -> GpuId {
        let id = GpuId::all().find(|&id| self.get(id).is_none()).unwrap_or_else(|| self.free_an_id());
        self.histories.push(GpuHistory { id, identity, presence, ..GpuHistory::default() });
        if presence != Presence::Gone {
            self.numbering = self.numbering.iter().map(|(_, id)| id).chain([id]).collect();
        }
        id
    }

    /// A reboot resets every card, so only their identities are kept.
    pub(super) fn after_reboot(&self) -> Self {
        let mut cards = Self { may_be_another_machines: true, ..Self::default() };
        for history in self.expected().filter(|history| history.identity.is_known()) {
            cards.add(history.identity, Presence::Unknown);
        }
        cards
    }

    /// For cards that this daemon was told not to read.
    pub fn stop_expecting(&mut self, is_unread: impl Fn(&Identity) -> bool) {
        for history in self.histories.iter_mut().filter(|history| is_unread(&history.identity)) {
            history.presence = Presence::Gone;
        }
    }

    /// What the state file must have at once when it changes.
    pub(super) fn summary(&self) -> Vec<(Text<96>, Presence, Set<Fault>)> {
        self.expected().map(|card| (card.identity.uuid, card.presence, card.health.verdict.faults)).collect()
    }

    pub(super) fn find(&self, identity: &Identity, index: GpuIndex) -> Option<GpuId> {
        match identity.is_known() {
            true => self.expected().find(|history| history.identity.is_same_card(identity)).map(|history| history.id),
            false => self.numbering.id(index).filter(|&id| self.is_nameless(id)),
        }
    }

    /// Finds the card at each index of the snapshot, and decides what has become of the others.
    pub(super) fn identify(&mut self, snapshot: &Snapshot, on_bus: &BTreeMap<GpuId, OnBus>) {
        let gpus = snapshot.counted_gpus();
        let mut found = self.recognize(gpus);
        self.may_be_another_machines &= found.iter().all(Option::is_none);
        let may_be_among_nameless = self.guess_nameless(gpus, &mut found);
        let mut counted = Vec::new();
        for ((index, gpu), found) in GpuIndex::all().zip(gpus).zip(&found) {
            // A card that has not told who it is has a history too, until it does.
            let nameless = self.numbering.id(index).filter(|&id| self.is_nameless(id));
            let id = found.or(nameless).unwrap_or_else(|| self.add(gpu.identity, Presence::Counted));
            if let Some(history) = self.get_mut(id) {
                history.note_identity(&gpu.identity);
            }
            counted.push(id);
        }
        let must_wait = snapshot.is_counting || may_be_among_nameless;
        for history in &mut self.histories {
            history.presence = match history.presence {
                _ if counted.contains(&history.id) => Presence::Counted,
                Presence::Gone => Presence::Gone,
                _ if self.may_be_another_machines && !must_wait => Presence::Gone,
                _ => presence_of_uncounted(history, gpus, on_bus.get(&history.id), must_wait),
            };
        }
        self.may_be_another_machines &= must_wait;
        let absent = self.expected().filter(|history| history.presence != Presence::Counted);
        self.numbering = counted.iter().copied().chain(absent.map(|history| history.id)).collect();
    }

    /// Adds the cards on the bus that nothing else has told of.
    pub(super) fn expect(&mut self, on_bus: &[Identity], snapshot: &Snapshot) {
        let gpus = snapshot.counted_gpus();
        // Any card could be one that has no slot, or that tells its UUID and no address.
        let hides_address = |gpu: &GpuState| gpu.identity.is_known() && gpu.identity.pci_address.is_empty();
        if gpus.len() < snapshot.gpu_count as usize || gpus.iter().any(hides_address) {
            return;
        }
        let must_wait = snapshot.is_counting || gpus.iter().any(|gpu| !gpu.identity.is_known());
        for &identity in on_bus {
            if !self.expected().any(|known| known.identity.has_address_of(&identity)) {
                let card = GpuHistory { identity, presence: Presence::Unknown, ..GpuHistory::default() };
                self.add(identity, presence_of_uncounted(&card, gpus, Some(&OnBus::ForThisHost), must_wait));
            }
        }
    }

    /// The known card at each index, as far as the GPUs say who they are.
    fn recognize(&self, gpus: &[GpuState]) -> Vec<Option<GpuId>> {
        let is_it = |history: &GpuHistory, gpu: &GpuState| history.identity.is_same_card(&gpu.identity);
        let unmoved = |(index, gpu): (GpuIndex, &GpuState)| {
            let history = self.get(self.numbering.id(index)?)?;
            (history.presence == Presence::Counted && is_it(history, gpu)).then_some(history.id)
        };
        // These come first, because a faulty driver can give two cards one UUID.
        let mut found: Vec<Option<GpuId>> = GpuIndex::all().zip(gpus).map(unmoved).collect();
        for (index, gpu) in gpus.iter().enumerate() {
            if found[index].is_none() {
                let free = self.histories.iter().filter(|history| !found.contains(&Some(history.id)));
                let surest = free.filter(|history| is_it(history, gpu)).min_by_key(|history| {
                    (history.identity.uuid != gpu.identity.uuid, history.presence == Presence::Gone)
                });
                found[index] = surest.map(|history| history.id);
            }
        }
        found
    }

    /// A GPU that hangs or is lost cannot say who it is, and is taken for a card that is left over. Returns true if more
    /// cards are left over than that, and a GPU may still tell which of them it is.
    fn guess_nameless(&self, gpus: &[GpuState], found: &mut [Option<GpuId>]) -> bool {
        let is_nameless = |index: &usize| found[*index].is_none() && !gpus[*index].identity.is_known();
        let nameless: Vec<usize> = (0..gpus.len()).filter(is_nameless).collect();
        let is_left_over = |history: &&GpuHistory| {
            history.identity.is_known() && !found.contains(&Some(history.id)) && !is_replaced(history, gpus)
        };
        let (mut left_over, missing): (Vec<_>, Vec<_>) =
            self.expected().filter(is_left_over).partition(|history| history.presence != Presence::Missing);
        let may_tell = nameless.iter().any(|&index| gpus[index].condition == Condition::Unknown);
        if self.may_be_another_machines || may_tell && left_over.len() > nameless.len() {
            return may_tell;
        }
        left_over.sort_by_key(|history| self.numbering.index(history.id));
        for (index, history) in nameless.into_iter().zip(left_over.into_iter().chain(missing)) {
            found[index] = Some(history.id);
        }
        false
    }

    fn is_nameless(&self, id: GpuId) -> bool {
        self.get(id).is_some_and(|history| !history.identity.is_known())
    }

    fn free_an_id(&mut self) -> GpuId {
        let worth = |history: &GpuHistory| {
            (
                self.numbering.index(history.id).is_some(),
                history.presence != Presence::Gone,
                history.identity.is_known(),
            )
        };
        let least = (0..self.histories.len()).min_by_key(|&position| worth(&self.histories[position]));
        let id = least.map(|position| self.histories.remove(position).id).unwrap_or_default();
        self.reused_ids.push(id);
        id
    }
}

fn is_replaced(history: &GpuHistory, gpus: &[GpuState]) -> bool {
    gpus.iter().any(|gpu| gpu.identity.has_address_of(&history.identity))
}

fn presence_of_uncounted(history: &GpuHistory, gpus: &[GpuState], on_bus: Option<&OnBus>, must_wait: bool) -> Presence {
    let its_driver_counts = || gpus.iter().any(|gpu| gpu.identity.vendor == history.identity.vendor);
    if !history.identity.is_known() || is_replaced(history, gpus) || on_bus == Some(&OnBus::PassedThrough) {
        Presence::Gone
    } else if history.presence != Presence::Missing && (must_wait || on_bus.is_some() && !its_driver_counts()) {
        Presence::Unknown
    } else {
        Presence::Missing
    }
}
