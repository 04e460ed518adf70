//! Lists of (key, value) that are sorted by key, as the records of a hash map are.

pub fn find<Key: Ord, Value>(entries: &[(Key, Value)], key: Key) -> Option<&Value> {
    let position = entries.binary_search_by(|entry| entry.0.cmp(&key)).ok()?;
    entries.get(position).map(|entry| &entry.1)
}

/// Each entry of one list, with the value that the other has for its key. It is one pass through both.
pub fn join<'a, 'b, Key: Ord, Value, Other>(
    entries: &'a [(Key, Value)],
    mut others: &'b [(Key, Other)],
) -> impl Iterator<Item = (&'a (Key, Value), Option<&'b Other>)> {
    entries.iter().map(move |entry| {
        others = &others[others.iter().take_while(|other| other.0 < entry.0).count()..];
        (entry, others.first().filter(|other| other.0 == entry.0).map(|other| &other.1))
    })
}

/// Replaces the entries that have these keys, and adds the others. No key may come twice in `news`.
pub fn put<Key: Ord + Copy, Value>(entries: &mut Vec<(Key, Value)>, news: impl Iterator<Item = (Key, Value)>) {
    let known = entries.len();
    for (key, value) in news {
        match entries[..known].binary_search_by_key(&key, |entry| entry.0) {
            Ok(position) => entries[position].1 = value,
            Err(_) => entries.push((key, value)),
        }
    }
    if entries.len() > known {
        entries.sort_unstable_by_key(|entry| entry.0);
    }
}
