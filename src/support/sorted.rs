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

pub fn by_key<Key: Ord + Copy, Value>(entries: &mut [(Key, Value)]) {
    entries.sort_unstable_by_key(|entry| entry.0);
}

/// A stable sort that allocates, for lists that are sorted rarely. They share its code, where a plain sort adds 4 KB each.
pub fn by_rank<Item, const PARTS: usize>(items: &mut [Item], rank: impl Fn(&Item) -> [u64; PARTS]) {
    const MOST_PARTS: usize = 4;
    const { assert!(PARTS <= MOST_PARTS) };
    if !items.is_sorted_by_key(&rank) {
        items.sort_by_cached_key(|item| {
            let mut padded = [0; MOST_PARTS];
            padded[..PARTS].copy_from_slice(&rank(item));
            padded
        });
    }
}

/// As part of a rank, puts the greatest first.
pub fn descending(value: u64) -> u64 {
    u64::MAX - value
}
