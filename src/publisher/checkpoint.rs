//! Writes gpu_ledger.

use crate::maps::{Map, MapSet};
use crate::schema::{Page, spec, take};
use std::io;
use std::sync::Arc;

const PAGE_BYTES: usize = size_of::<Page>();

#[derive(Default)]
pub struct CheckpointWriter {
    /// The pinned one. Only the next daemon reads it, so one whose pin was replaced needs no more writing.
    map: Option<Map<u32, Page>>,
    /// What its first pages are known to hold.
    written: Arc<Vec<u8>>,
}

impl CheckpointWriter {
    pub fn follow(&mut self, maps: &MapSet) -> io::Result<()> {
        let pinned = maps.newest(spec::GPU_LEDGER);
        if pinned.map(|map| map.id()) != self.map.as_ref().map(Map::id) {
            *self = Self { map: pinned.cloned().map(Map::new).transpose()?, written: Arc::default() };
        }
        Ok(())
    }

    /// Writes all the pages that changed in one system call. The kernel finishes that call even if the daemon is
    /// killed during it, so the map always holds one whole checkpoint. `bytes` are whole pages.
    pub fn write(&mut self, bytes: &Arc<Vec<u8>>) -> io::Result<()> {
        let Some(map) = &self.map else { return Ok(()) };
        if bytes.len() > spec::GPU_LEDGER.shape.entries as usize * PAGE_BYTES {
            return Err(io::Error::other("gpu_ledger: the totals of this many workloads do not fit"));
        }
        let before = std::mem::take(&mut self.written);
        let mut earlier_pages = before.chunks(PAGE_BYTES);
        let changed = (0..).zip(bytes.chunks(PAGE_BYTES)).filter(|&(_, page)| earlier_pages.next() != Some(page));
        let (numbers, pages): (Vec<u32>, Vec<Page>) =
            changed.filter_map(|(number, mut page)| Some((number, take::<Page>(&mut page)?))).unzip();
        map.update(&numbers, &pages).map_err(|error| io::Error::other(format!("gpu_ledger: {error}")))?;
        self.written = bytes.clone();
        Ok(())
    }
}
