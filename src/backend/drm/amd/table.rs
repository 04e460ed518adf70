//! Decodes amdgpu's `gpu_metrics`. A field that is all ones is absent.

use crate::backend::drm::sensors::{HW_THERMAL, MOST_CELSIUS, MOST_MHZ, MOST_WATTS, POWER_CAP, SW_THERMAL};

/// What the five throttlers of an MI300 mean: PROCHOT, power, and the heat of socket, regulators and memory.
pub const THROTTLERS: [u64; 5] = [HW_THERMAL, POWER_CAP, SW_THERMAL, SW_THERMAL, SW_THERMAL];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Table {
    pub revision: u8,
    pub celsius: Option<u64>,
    pub gfx_pct: Option<u64>,
    pub memory_pct: Option<u64>,
    pub video_pct: Option<u64>,
    pub watts: Option<u64>,
    /// On Instinct cards, in 2⁻¹⁶ J.
    pub energy: Option<u64>,
    pub gfx_mhz: Option<u64>,
    pub memory_mhz: Option<u64>,
    /// Up to revision 5 the reasons are given. From then on each throttler has a count that rises while it acts.
    pub throttle_reasons: Option<u64>,
    pub throttler_counts: [Option<u64>; 5],
    /// Written and read, over all links.
    pub xgmi_kib: [Option<u64>; 2],
    /// Of each compute die (XCC), in the order of the partitions.
    pub die_pct: [Option<u8>; 8],
    /// A field was dropped for its value.
    pub has_impossible_value: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusable {
    /// Their units differ from chip to chip.
    OfAnApu,
    /// Revisions 0 to 2, which have nothing that the text files lack.
    Older,
    UnknownVersion,
    Malformed,
}

/// Where a fixed layout has its fields.
struct Offsets {
    least_size: usize,
    energy: usize,
    throttle: usize,
    xgmi_read: usize,
    gfx_clock: usize,
    /// From revision 6: where the partitions' blocks begin, the size of one, and the video engines' place in it.
    partitions: Option<(usize, usize, usize)>,
}

const fn instinct(revision: u8) -> Offsets {
    let (least_size, energy, throttle, xgmi_read, gfx_clock, partitions) = match revision {
        4 => (282, 24, 40, 104, 240, None),
        5 => (354, 88, 104, 176, 312, None),
        6 => (306, 16, 36, 128, 264, Some((312, 168, 96))),
        7 => (338, 24, 44, 136, 296, Some((344, 232, 96))),
        _ => (338, 24, 44, 136, 296, Some((344, 440, 112))),
    };
    Offsets { least_size, energy, throttle, xgmi_read, gfx_clock, partitions }
}

/// An array of little-endian numbers of one width.
#[derive(Clone, Copy)]
struct Numbers<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Numbers<'a> {
    /// Empty if it does not fit.
    fn at(table: &'a [u8], offset: usize, width: usize, count: usize) -> Self {
        Self { bytes: table.get(offset..offset + width * count).unwrap_or_default(), width }
    }

    fn present(self) -> impl Iterator<Item = u64> + 'a {
        let present = self.bytes.chunks_exact(self.width).filter(|number| number.iter().any(|&byte| byte != 0xff));
        present.map(little_endian)
    }

    fn first(self) -> Option<u64> {
        self.present().next()
    }

    fn sum(self) -> Option<u64> {
        self.first().and(self.present().try_fold(0, u64::checked_add))
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Several engines as one percentage, which is above 0 if any of them works.
#[derive(Default)]
struct Average {
    sum: u64,
    count: u64,
    highest: u64,
}

impl Average {
    fn add(&mut self, percentages: Numbers<'_>) {
        for percentage in percentages.present() {
            self.sum = self.sum.saturating_add(percentage);
            self.count += 1;
            self.highest = self.highest.max(percentage);
        }
    }

    /// One impossible percentage makes the whole impossible.
    fn get(&self) -> Option<u64> {
        (self.count > 0).then(|| if self.highest > 100 { self.highest } else { self.sum.div_ceil(self.count) })
    }
}

pub fn parse(file: &[u8]) -> Result<Table, Unusable> {
    let &[size_low, size_high, format, revision, ..] = file else { return Err(Unusable::Malformed) };
    let bytes = file.get(..u16::from_le_bytes([size_low, size_high]).into()).ok_or(Unusable::Malformed)?;
    let mut table = Table { revision, ..Table::default() };
    match (format, revision) {
        (1, 0..=2) => return Err(Unusable::Older),
        (1, 3) => table.decode_navi(bytes)?,
        (1, 4..=8) => table.decode_instinct(bytes)?,
        (1, 9) => table.decode_tagged(bytes).ok_or(Unusable::Malformed)?,
        (2 | 3, _) => return Err(Unusable::OfAnApu),
        _ => return Err(Unusable::UnknownVersion),
    }
    table.drop_impossible_values();
    Ok(table)
}

impl Table {
    /// Also the MI200's.
    fn decode_navi(&mut self, bytes: &[u8]) -> Result<(), Unusable> {
        if bytes.len() < 120 {
            return Err(Unusable::Malformed);
        }
        let short = |offset| Numbers::at(bytes, offset, 2, 1).first();
        let long = |offset| Numbers::at(bytes, offset, 8, 1).first();
        let hotspot = short(6);
        self.celsius = short(4).filter(|&edge| edge != 0).or(hotspot);
        self.gfx_pct = short(16);
        self.memory_pct = short(18);
        self.video_pct = short(20);
        self.watts = short(22);
        self.energy = long(24);
        // While the clock is stopped, its average is 0 and the "current" one is what it will start at.
        self.gfx_mhz = if short(40) == Some(0) && self.gfx_pct == Some(0) { Some(0) } else { short(54) };
        self.memory_mhz = short(58);
        self.throttle_reasons = long(112).map(|status| navi_throttle_reasons(status, hotspot));
        Ok(())
    }

    fn decode_instinct(&mut self, bytes: &[u8]) -> Result<(), Unusable> {
        let offsets = instinct(self.revision);
        if bytes.len() < offsets.least_size {
            return Err(Unusable::Malformed);
        }
        let numbers = |offset, width, count| Numbers::at(bytes, offset, width, count);
        self.celsius = numbers(4, 2, 1).first();
        self.watts = numbers(10, 2, 1).first();
        self.gfx_pct = numbers(12, 2, 1).first();
        self.memory_pct = numbers(14, 2, 1).first();
        self.energy = numbers(offsets.energy, 8, 1).first();
        self.gfx_mhz = numbers(offsets.gfx_clock, 2, 8).first();
        self.memory_mhz = numbers(offsets.gfx_clock + 40, 2, 1).first();
        self.xgmi_kib = [numbers(offsets.xgmi_read + 64, 8, 8).sum(), numbers(offsets.xgmi_read, 8, 8).sum()];
        let mut video = Average::default();
        if let Some((first, size, video_offset)) = offsets.partitions {
            self.throttler_counts = [0, 4, 8, 12, 16].map(|offset| numbers(offsets.throttle + offset, 4, 1).first());
            let blocks = (0..8).map(|partition| first + partition * size);
            self.set_dies(blocks.clone().flat_map(|block| numbers(block, 4, 8).present()));
            for block in blocks {
                video.add(numbers(block + video_offset, 2, 4));
            }
        } else {
            // The driver writes a constant 0 here, which is no reading.
            let status = numbers(offsets.throttle, 4, 1).first().filter(|&status| status != 0);
            self.throttle_reasons = status.map(|status| throttler_reasons(|throttler| status >> throttler & 1 == 1));
            video.add(numbers(16, 2, 4));
        }
        self.video_pct = video.get();
        Ok(())
    }

    /// Each field comes after a tag that says what it is, how wide, and how many.
    fn decode_tagged(&mut self, bytes: &[u8]) -> Option<()> {
        let mut rest = bytes.get(8..)?;
        for _ in 0..little_endian(&bytes[4..8]) {
            let tag = little_endian(rest.split_off(..8)?);
            let (count, id, kind) = (tag as usize & 0x3ff, tag as usize >> 10 & 0x3ff, tag >> 20 & 0xf);
            let width = [1, 2, 4, 8].get(kind as usize / 2).copied()?;
            let numbers = Numbers { bytes: rest.split_off(..width * count)?, width };
            match id {
                0 => self.celsius = numbers.first(),
                3 => self.watts = numbers.first(),
                4 => self.gfx_pct = numbers.first(),
                5 => self.memory_pct = numbers.first(),
                7 => self.energy = numbers.first(),
                10..=14 => self.throttler_counts[id - 10] = numbers.first(),
                29 => self.xgmi_kib[1] = numbers.sum(),
                30 => self.xgmi_kib[0] = numbers.sum(),
                33 => self.gfx_mhz = numbers.first(),
                37 => self.memory_mhz = numbers.first(),
                40 => self.set_dies(numbers.present()),
                42 => {
                    let mut video = Average::default();
                    video.add(numbers);
                    self.video_pct = video.get();
                }
                _ => {}
            }
        }
        Some(())
    }

    fn set_dies(&mut self, percentages: impl Iterator<Item = u64>) {
        for (die, percentage) in self.die_pct.iter_mut().zip(percentages) {
            *die = (percentage <= 100).then_some(percentage as u8);
        }
    }

    fn drop_impossible_values(&mut self) {
        let limits = [
            (&mut self.celsius, MOST_CELSIUS),
            (&mut self.gfx_pct, 100),
            (&mut self.memory_pct, 100),
            (&mut self.video_pct, 100),
            (&mut self.watts, MOST_WATTS),
            (&mut self.gfx_mhz, MOST_MHZ),
            (&mut self.memory_mhz, MOST_MHZ),
        ];
        for (field, most) in limits {
            self.has_impossible_value |= field.take_if(|value| *value > most).is_some();
        }
    }
}

pub fn throttler_reasons(is_acting: impl Fn(usize) -> bool) -> u64 {
    (0..THROTTLERS.len())
        .filter(|&throttler| is_acting(throttler))
        .fold(0, |all, throttler| all | THROTTLERS[throttler])
}

fn navi_throttle_reasons(mut status: u64, hotspot: Option<u64>) -> u64 {
    // RDNA3 and RDNA4 claim a hot hotspot at room temperature.
    const HOTSPOT: u64 = 1 << 36;
    const GROUPS: [(u64, u64); 3] = [(0xff_00ff, POWER_CAP), (0xfff << 32, SW_THERMAL), (0xf << 44, HW_THERMAL)];
    if hotspot.is_none_or(|celsius| celsius < 90) {
        status &= !HOTSPOT;
    }
    GROUPS.iter().filter(|(bits, _)| status & bits != 0).fold(0, |all, (_, reason)| all | reason)
}
