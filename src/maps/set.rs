use super::RawMap;
use crate::schema::spec::Spec;
use std::sync::Arc;

/// Consumers keep the map that they loaded with, so one whose pin was replaced is still written, up to this many.
const MOST_FOR_ONE_NAME: usize = 4;

/// Open maps by name. A name can have several; the newest is the one that is pinned.
#[derive(Clone, Default)]
pub struct MapSet(Vec<(&'static str, Arc<RawMap>)>);

impl MapSet {
    /// Adds the map, or makes it the newest if it is there already.
    pub fn insert(&mut self, spec: &Spec, map: RawMap) {
        self.0.retain(|(_, known)| known.id() != map.id());
        self.0.push((spec.name, Arc::new(map)));
        if self.named(spec).count() > MOST_FOR_ONE_NAME
            && let Some(oldest) = self.0.iter().position(|(name, _)| *name == spec.name)
        {
            self.0.remove(oldest);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Arc<RawMap>)> {
        self.0.iter().map(|(name, map)| (*name, map))
    }

    pub fn named(&self, spec: &Spec) -> impl Iterator<Item = &Arc<RawMap>> {
        self.iter().filter(|(name, _)| *name == spec.name).map(|(_, map)| map)
    }

    pub fn newest(&self, spec: &Spec) -> Option<&Arc<RawMap>> {
        self.named(spec).last()
    }
}
