//! The calls that fill arrays: process lists and utilization samples.

use super::device::MOST_BYTES;
use super::{Answer, Device, Error, Result, ffi};
use crate::backend::interface::Listed;
use crate::model::{InstanceId, Kind, Pid};

/// The kernel module lists at most 950 processes.
const MOST_RECORDS: usize = 4096;
const ATTEMPTS: usize = 5;

/// Records are read as 64-bit words because their size depends on the driver. The first word holds the PID, the
/// second the memory and the third, if there is one, the instance ids.
const V1_WORDS: usize = size_of::<ffi::ProcessV1>() / 8;
const V2_WORDS: usize = size_of::<ffi::ProcessV2>() / 8;
/// What `_v3` writes in early 535 drivers, whatever its header says.
const DETAIL_WORDS: usize = size_of::<ffi::ProcessDetail>() / 8;

/// Kept between calls, so that the size which the driver needs is found only once.
pub struct Buffers {
    list: Vec<[u64; DETAIL_WORDS]>,
    samples: Vec<ffi::ProcessSample>,
    newer_samples: Vec<ffi::NewerSample>,
}

impl Default for Buffers {
    fn default() -> Self {
        Self { list: vec![Default::default(); 32], samples: vec![Default::default(); 128], newer_samples: Vec::new() }
    }
}

#[derive(Clone, Copy)]
enum Version {
    V1,
    V2,
    V3,
}

impl Device {
    /// Appends to `listed`, and only on success.
    pub fn list_processes(&self, kind: Kind, buffers: &mut Buffers, listed: &mut Vec<Listed>) -> Result<()> {
        let mut attempt = |version| self.list_with(version, kind, &mut buffers.list, listed);
        let mut outcome = attempt(Version::V2);
        // `_v2` comes first because its record has never changed.
        for version in [Version::V3, Version::V1] {
            if outcome.is_err_and(|error| error.is_absent() && error.code != ffi::NO_PERMISSION) {
                outcome = attempt(version);
            }
        }
        outcome
    }

    fn list_with(
        &self,
        version: Version,
        kind: Kind,
        buffer: &mut Vec<[u64; DETAIL_WORDS]>,
        listed: &mut Vec<Listed>,
    ) -> Result<()> {
        let (library, device) = (&self.library, self.handle);
        let (answer, count) = fill(buffer, |buffer, count| {
            let records = buffer.as_mut_ptr();
            match (kind, version) {
                (Kind::Compute, Version::V1) => call!(library, compute_v1(device, count, records.cast())),
                (Kind::Compute, Version::V2) => call!(library, compute_v2(device, count, records.cast())),
                (Kind::Compute, Version::V3) => call!(library, compute_v3(device, count, records.cast())),
                (Kind::Graphics, Version::V1) => call!(library, graphics_v1(device, count, records.cast())),
                (Kind::Graphics, Version::V2) => call!(library, graphics_v2(device, count, records.cast())),
                (Kind::Graphics, Version::V3) => call!(library, graphics_v3(device, count, records.cast())),
                (Kind::Mps, Version::V1) => call!(library, mps_v1(device, count, records.cast())),
                (Kind::Mps, Version::V2) => call!(library, mps_v2(device, count, records.cast())),
                (Kind::Mps, Version::V3) => call!(library, mps_v3(device, count, records.cast())),
            }
        })?;
        let read = |words| buffer.as_flattened().chunks_exact(words).take(count).filter_map(move |at| parse(at, kind));
        let words = match version {
            Version::V1 => V1_WORDS,
            // Read at the wrong stride, the second record already has no PID.
            Version::V3 if read(DETAIL_WORDS).count() > read(V2_WORDS).count() => DETAIL_WORDS,
            Version::V2 | Version::V3 => V2_WORDS,
        };
        // A list of nothing but impossible PIDs must not pass for an empty one.
        answer.accept((count == 0 || read(words).next().is_some()).then_some(()))?;
        listed.extend(read(words));
        Ok(())
    }

    /// The samples are as the driver gave them: each needs checking against the lists and the clock.
    pub fn process_samples<'a>(
        &self,
        since_wall_us: u64,
        buffers: &'a mut Buffers,
    ) -> Result<&'a [ffi::ProcessSample]> {
        let filled = fill(&mut buffers.samples, |buffer, count| {
            call!(self.library, process_samples(self.handle, buffer.as_mut_ptr(), count, since_wall_us))
        });
        match filled {
            Ok((_, count)) => Ok(&buffers.samples[..count]),
            Err(Error { code: ffi::NOT_FOUND, .. }) => Ok(&[]),
            Err(error) => Err(error),
        }
    }

    /// The same, through the call that came with driver 550.
    pub fn newer_process_samples<'a>(
        &self,
        since_wall_us: u64,
        buffers: &'a mut Buffers,
    ) -> Result<&'a [ffi::ProcessSample]> {
        let Buffers { samples, newer_samples, .. } = buffers;
        newer_samples.resize(newer_samples.len().max(samples.len()), Default::default());
        let filled = fill(newer_samples, |buffer, count| {
            let samples = buffer.as_mut_ptr();
            let mut list = ffi::SampleList { version: ffi::SAMPLE_LIST_V1, count: *count, since_wall_us, samples };
            let answer = call!(self.library, newer_samples(self.handle, &mut list));
            *count = list.count;
            answer
        });
        let count = match filled {
            Err(Error { code: ffi::NOT_FOUND, .. }) => 0,
            filled => filled?.1,
        };
        samples.resize(samples.len().max(count), Default::default());
        for (sample, &ffi::NewerSample { wall_us, pid, sm, memory, encoder, decoder, .. }) in
            samples.iter_mut().zip(&*newer_samples)
        {
            *sample = ffi::ProcessSample { pid, wall_us, sm, memory, encoder, decoder };
        }
        Ok(&samples[..count])
    }
}

/// Gives `call` a zeroed buffer and its capacity, growing it while the driver asks for more. Returns the count.
fn fill<Record: Clone + Default>(
    buffer: &mut Vec<Record>,
    mut call: impl FnMut(&mut [Record], &mut u32) -> Result<Answer>,
) -> Result<(Answer, usize)> {
    let (mut attempts, length_before) = (1, buffer.len());
    loop {
        buffer.fill(Record::default());
        let mut count = buffer.len() as u32;
        match call(buffer, &mut count) {
            Err(Error { code: ffi::INSUFFICIENT_SIZE, .. }) if attempts < ATTEMPTS => {
                // The list can grow again before the retry.
                let wanted = (count as usize).saturating_mul(2).min(MOST_RECORDS);
                buffer.resize(wanted.max(buffer.len()), Record::default());
                attempts += 1;
            }
            Ok(answer) => return Ok((answer, buffer.len().min(count as usize))),
            Err(error) => {
                // Room that a confused driver asked for would otherwise be zeroed at every tick from now on.
                buffer.truncate(length_before);
                buffer.shrink_to_fit();
                return Err(error);
            }
        }
    }
}

fn parse(record: &[u64], kind: Kind) -> Option<Listed> {
    let first_half = |word: &u64| word.to_ne_bytes().first_chunk().copied().map(u32::from_ne_bytes);
    let instance = record.get(2).and_then(first_half).filter(|&id| id != ffi::NO_INSTANCE);
    Some(Listed {
        pid: record.first().and_then(first_half).and_then(Pid::new)?,
        kind,
        memory: record.get(1).copied().filter(|&bytes| bytes <= MOST_BYTES),
        instance: instance.and_then(|id| id.try_into().ok()).map(InstanceId),
    })
}
