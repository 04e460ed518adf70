//! A copy of what a map holds, so that only differences need writing.

use crate::maps::{Map, MapSet};
use crate::records::MOST_ENTRIES;
use crate::schema::{Plain, spec::Spec};
use crate::support::sorted::{self, Cursor};
use std::io;

/// Larger batches would need another copy of the whole map, and save nothing.
const LARGEST_BATCH: usize = 256;

/// All the maps of one name.
pub struct Mirrors<Key, Value> {
    spec: &'static Spec,
    /// Puts what was read from such a map in the order of its keys.
    sort: fn(&mut [(Key, Value)]),
    mirrors: Vec<Mirror<Key, Value>>,
    /// Working space for batches.
    keys: Vec<Key>,
    values: Vec<Value>,
}

struct Mirror<Key, Value> {
    map: Map<Key, Value>,
    /// Sorted by key.
    held: Vec<(Key, Value)>,
    /// Still in the map, between `update` and `remove_departed`.
    departed: Vec<Key>,
}

impl<Key: Plain + Ord, Value: Plain> Mirrors<Key, Value> {
    pub fn of_array(spec: &'static Spec) -> Self {
        Self { spec, sort: |_| {}, mirrors: Vec::new(), keys: Vec::new(), values: Vec::new() }
    }

    pub fn of_hash(spec: &'static Spec) -> Self {
        Self { sort: sorted::by_key, ..Self::of_array(spec) }
    }

    pub fn follow(&mut self, maps: &MapSet) -> io::Result<()> {
        self.mirrors.retain(|mirror| maps.named(self.spec).any(|map| map.id() == mirror.map.id()));
        for map in maps.named(self.spec) {
            if !self.mirrors.iter().any(|mirror| mirror.map.id() == map.id()) {
                let mut mirror = Mirror { map: Map::new(map.clone())?, held: Vec::new(), departed: Vec::new() };
                mirror.map.read(&mut mirror.held, &mut self.keys, &mut self.values).map_err(naming(self.spec))?;
                (self.sort)(&mut mirror.held);
                self.mirrors.push(mirror);
            }
        }
        Ok(())
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.mirrors.iter().flat_map(|mirror| &mirror.held).map(|entry| &entry.1)
    }

    /// Replaces the copy with the truth. Returns how many entries had gone missing.
    pub fn reload(&mut self) -> io::Result<u64> {
        let mut lost = 0;
        for Mirror { map, held, departed } in &mut self.mirrors {
            // Borrowed for the keys that ought to be there: what has really departed is found again by `update`.
            departed.clear();
            departed.extend(held.iter().map(|entry| entry.0));
            let read = map.read(held, &mut self.keys, &mut self.values);
            (self.sort)(held);
            let mut found = Cursor(held);
            lost += departed.drain(..).filter(|&key| found.seek(key).is_none()).count() as u64;
            read.map_err(naming(self.spec))?;
        }
        Ok(lost)
    }

    /// For hashes: writes the entries of `wanted`, which is sorted, that are new or changed.
    pub fn update(&mut self, wanted: &[(Key, Value)]) -> io::Result<()> {
        for mirror in self.mirrors.iter_mut().filter(|mirror| mirror.held != wanted) {
            let mut staying = Cursor(wanted);
            mirror.departed.clear();
            mirror.departed.extend(mirror.held.iter().map(|entry| entry.0).filter(|&key| staying.seek(key).is_none()));
            // Departures normally come last, but arrivals must not push live entries out.
            if wanted.len() + mirror.departed.len() > MOST_ENTRIES {
                mirror.remove_departed().map_err(naming(self.spec))?;
            }
            mirror.write_changes(wanted, &mut self.keys, &mut self.values).map_err(naming(self.spec))?;
            mirror.held.clear();
            mirror.held.extend_from_slice(wanted);
        }
        Ok(())
    }

    pub fn remove_departed(&mut self) -> io::Result<()> {
        self.mirrors.iter_mut().try_for_each(Mirror::remove_departed).map_err(naming(self.spec))
    }

    /// For arrays: writes the slots for which `wanted`, given the index and present value, returns another value.
    pub fn edit(&mut self, wanted: impl Fn(usize, &Value) -> Option<Value>) -> io::Result<()> {
        for mirror in &mut self.mirrors {
            self.keys.clear();
            self.values.clear();
            for (index, (key, held)) in mirror.held.iter_mut().enumerate() {
                if let Some(value) = wanted(index, held).filter(|value| value != held) {
                    *held = value;
                    self.keys.push(*key);
                    self.values.push(value);
                }
            }
            mirror.map.update(&self.keys, &self.values).map_err(naming(self.spec))?;
        }
        Ok(())
    }
}

impl<Key: Plain + Ord, Value: Plain> Mirror<Key, Value> {
    fn write_changes(&self, wanted: &[(Key, Value)], keys: &mut Vec<Key>, values: &mut Vec<Value>) -> io::Result<()> {
        let mut held = Cursor(&self.held);
        let mut changes = wanted.iter().filter(|(key, value)| held.seek(*key) != Some(value)).peekable();
        while changes.peek().is_some() {
            keys.clear();
            values.clear();
            for &(key, value) in changes.by_ref().take(LARGEST_BATCH) {
                keys.push(key);
                values.push(value);
            }
            self.map.update(keys, values)?;
        }
        Ok(())
    }

    fn remove_departed(&mut self) -> io::Result<()> {
        self.map.delete(&self.departed).inspect(|()| self.departed.clear())
    }
}

fn naming(spec: &'static Spec) -> impl Fn(io::Error) -> io::Error {
    |error| io::Error::new(error.kind(), format!("{}: {error}", spec.name))
}
