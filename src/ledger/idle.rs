//! Since when something has been seen idle, without a gap.

use super::span::Span;
use crate::model::{Activity, InstanceId, Pace, Snapshot};
use crate::support::text::Text;

#[derive(Clone, Copy, Debug, Default)]
pub struct IdleWatch {
    pub activity: Activity,
    pub idle_since_ns: Option<u64>,
}

impl IdleWatch {
    pub(super) fn step(&mut self, activity: Activity, span: Span) {
        let unbroken = self.idle_since_ns.filter(|_| !span.is_gap);
        *self = Self { activity, idle_since_ns: (activity == Activity::Idle).then(|| unbroken.unwrap_or(span.end_ns)) };
    }
}

/// Ids are reused at once when a GPU is partitioned anew, so the UUID counts too.
#[derive(Default)]
pub struct PartitionWatch {
    current: Vec<(InstanceId, Text<96>, IdleWatch)>,
    earlier: Vec<(InstanceId, Text<96>, IdleWatch)>,
}

impl PartitionWatch {
    pub fn iter(&self) -> impl Iterator<Item = &IdleWatch> {
        self.current.iter().map(|(_, _, watch)| watch)
    }

    pub(super) fn step(&mut self, snapshot: &Snapshot, span: Span) {
        std::mem::swap(&mut self.current, &mut self.earlier);
        self.current.clear();
        for (place, partition) in snapshot.partitions.iter().enumerate() {
            let is_it = |(instance, uuid, _): &&(_, _, _)| *instance == partition.instance && *uuid == partition.uuid;
            let known = self.earlier.get(place).filter(is_it).or_else(|| self.earlier.iter().find(is_it));
            let mut watch = known.map_or_else(IdleWatch::default, |(_, _, watch)| *watch);
            let activity = match partition.sm_active.filter(|_| snapshot.gpus[partition.gpu.get()].pace == Pace::Normal)
            {
                None => Activity::Unknown,
                Some(0) => Activity::Idle,
                Some(_) => Activity::Busy,
            };
            watch.step(activity, span);
            self.current.push((partition.instance, partition.uuid, watch));
        }
    }
}
