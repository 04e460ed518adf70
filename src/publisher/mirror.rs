//! A copy of what a map holds, so that only differences need writing.

use crate::maps::{Map, MapSet};
use crate::schema::{MOST_ENTRIES, Plain, spec::Spec};
use crate::support::sorted;
use std::collections::BTreeSet;
use std::io;

/// Larger batches would need another copy of the whole map, and save nothing.
const LARGEST_BATCH: usize = 256;

/// All the maps of one name.
pub struct Mirrors<Key, Value> {
    spec: &'static Spec,
    mirrors: Vec<Mirror<Key, Value>>,
}

struct Mirror<Key, Value> {
    map: Map<Key, Value>,
    /// Sorted by key.
    contents: Vec<(Key, Value)>,
}

impl<Key: Plain + Ord, Value: Plain> Mirrors<Key, Value> {
    pub fn new(spec: &'static Spec) -> Self {
        Self { spec, mirrors: Vec::new() }
    }

    pub fn follow(&mut self, maps: &MapSet) -> io::Result<()> {
        self.mirrors.retain(|mirror| maps.named(self.spec).any(|map| map.id() == mirror.map.id()));
        for map in maps.named(self.spec) {
            if !self.mirrors.iter().any(|mirror| mirror.map.id() == map.id()) {
                let mut mirror = Mirror { map: Map::new(map.clone())?, contents: Vec::new() };
                mirror.reload().map_err(naming(self.spec))?;
                self.mirrors.push(mirror);
            }
        }
        Ok(())
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.mirrors.iter().flat_map(|mirror| &mirror.contents).map(|(_, value)| value)
    }

    /// Reads the maps again. Returns how many entries had gone missing from them.
    pub fn reload(&mut self) -> io::Result<u64> {
        self.mirrors.iter_mut().map(Mirror::reload).sum::<io::Result<_>>().map_err(naming(self.spec))
    }

    /// For hashes: writes the entries of `wanted`, which is sorted, that are new or changed.
    pub fn update(&mut self, wanted: &[(Key, Value)]) -> io::Result<()> {
        for mirror in &mut self.mirrors {
            // Departures normally come last, but arrivals must not push live entries out.
            if wanted.len() + mirror.contents.len() > MOST_ENTRIES {
                let departed = mirror.departed(wanted);
                if wanted.len() + departed.len() > MOST_ENTRIES {
                    mirror.delete(&departed).map_err(naming(self.spec))?;
                }
            }
            let pairs = sorted::join(wanted, &mirror.contents);
            let changes: Vec<_> = pairs.filter(|(entry, now)| *now != Some(&entry.1)).map(|(entry, _)| entry).collect();
            for batch in changes.chunks(LARGEST_BATCH) {
                mirror.write(batch.iter().map(|entry| **entry)).map_err(naming(self.spec))?;
            }
        }
        Ok(())
    }

    /// For hashes: deletes the entries that are not in `wanted`, which is sorted.
    pub fn remove_departed(&mut self, wanted: &[(Key, Value)]) -> io::Result<()> {
        self.mirrors
            .iter_mut()
            .try_for_each(|mirror| mirror.delete(&mirror.departed(wanted)))
            .map_err(naming(self.spec))
    }

    /// For arrays: writes the slots for which `wanted`, given the index and present value, returns another value.
    pub fn edit(&mut self, wanted: impl Fn(usize, &Value) -> Option<Value>) -> io::Result<()> {
        for mirror in &mut self.mirrors {
            let change = |(index, (key, now)): (usize, &(Key, Value))| {
                wanted(index, now).filter(|value| value != now).map(|value| (*key, value))
            };
            let changes: Vec<_> = mirror.contents.iter().enumerate().filter_map(change).collect();
            mirror.write(changes.into_iter()).map_err(naming(self.spec))?;
        }
        Ok(())
    }
}

impl<Key: Plain + Ord, Value: Plain> Mirror<Key, Value> {
    fn reload(&mut self) -> io::Result<u64> {
        let mut unseen: BTreeSet<Key> = self.contents.iter().map(|&(key, _)| key).collect();
        self.map.read_in_batches(|keys, values| {
            for key in keys {
                unseen.remove(key);
            }
            sorted::put(&mut self.contents, keys.iter().copied().zip(values.iter().copied()));
        })?;
        self.contents.retain(|(key, _)| !unseen.contains(key));
        Ok(unseen.len() as u64)
    }

    /// Sorted.
    fn departed(&self, wanted: &[(Key, Value)]) -> Vec<Key> {
        sorted::join(&self.contents, wanted).filter(|(_, wanted)| wanted.is_none()).map(|(entry, _)| entry.0).collect()
    }

    fn write(&mut self, changes: impl Iterator<Item = (Key, Value)>) -> io::Result<()> {
        let (keys, values): (Vec<Key>, Vec<Value>) = changes.unzip();
        self.map.update(&keys, &values)?;
        sorted::put(&mut self.contents, keys.into_iter().zip(values));
        Ok(())
    }

    /// `keys` must be sorted.
    fn delete(&mut self, keys: &[Key]) -> io::Result<()> {
        self.map.delete(keys)?;
        self.contents.retain(|(key, _)| keys.binary_search(key).is_err());
        Ok(())
    }
}

fn naming(spec: &'static Spec) -> impl Fn(io::Error) -> io::Error {
    |error| io::Error::new(error.kind(), format!("{}: {error}", spec.name))
}
