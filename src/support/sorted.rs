//! Look-ups in lists of (key, value) that are sorted by key. Unlike maps, such lists can be refilled without allocating.

pub fn find<Key: Ord, Value>(entries: &[(Key, Value)], key: Key) -> Option<&Value> {
    let position = entries.binary_search_by(|entry| entry.0.cmp(&key)).ok()?;
    entries.get(position).map(|entry| &entry.1)
}

/// Answers look-ups that come in ascending order, in one pass over the list.
pub struct Cursor<'a, Key, Value>(pub &'a [(Key, Value)]);

impl<'a, Key: Ord, Value> Cursor<'a, Key, Value> {
    pub fn seek(&mut self, key: Key) -> Option<&'a Value> {
        while let Some((first, rest)) = self.0.split_first() {
            if first.0 >= key {
                return (first.0 == key).then_some(&first.1);
            }
            self.0 = rest;
        }
        None
    }
}

/// A stable sort that allocates, for lists that are sorted rarely. They share its code, where a plain sort adds 5 KB each.
pub fn by_rank<Item, const PARTS: usize>(items: &mut [Item], rank: impl FnMut(&Item) -> [u64; PARTS]) {
    items.sort_by_cached_key(rank);
}

/// As part of a rank, puts the greatest first.
pub fn descending(value: u64) -> u64 {
    u64::MAX - value
}
