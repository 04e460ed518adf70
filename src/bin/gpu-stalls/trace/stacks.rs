//! The Python stacks that were sampled.

use super::wait::Wait;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::rc::Rc;

const MOST_SAMPLES: usize = 1_000_000;
/// Of all different stacks together.
const MOST_TEXT_BYTES: usize = 16 << 20;

/// Its names are printable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
}

impl Frame {
    /// Part of Python, or of an installed package.
    pub fn is_in_library(&self) -> bool {
        ["/lib/python", "/lib64/python", "-packages/", "<frozen "].iter().any(|part| self.file.contains(part))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackId(usize);

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at_ns: u64,
    /// The time that it stands for. The rate changes, because it follows the GPU's idle time.
    pub weight_ns: u64,
    pub stack: StackId,
    pub holds_gil: bool,
    /// None until the thread's turn has ended.
    pub doing: Option<Wait>,
}

#[derive(Default)]
pub struct Stacks {
    /// By thread, in order of time.
    pub samples: HashMap<u32, Vec<Sample>>,
    /// Python's own names for threads.
    pub names: HashMap<u32, String>,
    stacks: Vec<Rc<[Frame]>>,
    ids: HashMap<Rc<[Frame]>, StackId>,
    sample_count: usize,
    text_bytes: usize,
}

impl Stacks {
    /// The frames come innermost first. Returns false if there is no room.
    pub fn add(&mut self, tid: u32, frames: Vec<Frame>, holds_gil: bool, at_ns: u64, weight_ns: u64) -> bool {
        let Some(stack) = self.id_of(frames).filter(|_| self.sample_count < MOST_SAMPLES) else { return false };
        self.samples.entry(tid).or_default().push(Sample { at_ns, weight_ns, stack, holds_gil, doing: None });
        self.sample_count += 1;
        true
    }

    fn id_of(&mut self, frames: Vec<Frame>) -> Option<StackId> {
        if let Some(&id) = self.ids.get(&frames[..]) {
            return Some(id);
        }
        if self.text_bytes >= MOST_TEXT_BYTES {
            return None;
        }
        let bytes = |frame: &Frame| size_of::<Frame>() + frame.function.len() + frame.file.len();
        self.text_bytes += frames.iter().map(bytes).sum::<usize>();
        let (id, frames): (_, Rc<[Frame]>) = (StackId(self.stacks.len()), frames.into());
        self.stacks.push(frames.clone());
        self.ids.insert(frames, id);
        Some(id)
    }

    pub fn frames(&self, id: StackId) -> &[Frame] {
        &self.stacks[id.0]
    }

    pub fn of_thread(&self, tid: u32) -> &[Sample] {
        self.samples.get(&tid).map_or(&[], Vec::as_slice)
    }

    pub fn latest(&self, tid: u32) -> &[Frame] {
        self.of_thread(tid).last().map_or(&[], |sample| self.frames(sample.stack))
    }
}

/// Whether two stacks differ at most by that many lines of the innermost function, as those of a small loop do.
pub fn are_within(lines: u32, one: &[Frame], other: &[Frame]) -> bool {
    let (Some((one, its_callers)), Some((other, callers))) = (one.split_first(), other.split_first()) else {
        return false;
    };
    (&one.function, &one.file) == (&other.function, &other.file)
        && one.line.abs_diff(other.line) <= lines
        && its_callers == callers
}
