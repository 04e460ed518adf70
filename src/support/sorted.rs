//! Look-ups in lists of (key, value) that are sorted by key, as the records of a hash map are.

pub fn find<Key: Ord, Value>(entries: &[(Key, Value)], key: Key) -> Option<&Value> {
    let position = entries.binary_search_by(|entry| entry.0.cmp(&key)).ok()?;
    entries.get(position).map(|entry| &entry.1)
}
