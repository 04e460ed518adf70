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
