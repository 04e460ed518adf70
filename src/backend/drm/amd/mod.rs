//! amdgpu's sensors. Each read asks the GPU's firmware, so `gpu_metrics` is read once a tick and serves what it can.

mod ras;
pub mod table;

use super::card_files::{CardFiles, Place};
use super::files;
use super::history::History;
use super::rate::Rate;
use super::sensors::{MICRO, MOST_BYTES, MOST_CELSIUS, MOST_MHZ, MOST_WATTS, ReadContext, Sensors, Values, one};
use crate::backend::failure::Failure;
use crate::backend::reading::Reading;
use crate::support::clock::{self, MILLISECOND, SECOND};
use ras::Ras;
use std::sync::Arc;
use table::{Table, Unusable};

const TABLE: &str = "gpu_metrics";
/// When a table that could not be used is tried again.
const RETRY_NS: u64 = 5 * SECOND;
/// The only cards with a table of revision 3 whose energy has a known unit.
const MI200: [u16; 4] = [0x7408, 0x740c, 0x740f, 0x7410];
/// 100 TiB/s. Anything faster is a counter that jumped.
const MOST_KIB_PER_SECOND: u64 = 100 << 30;

#[derive(Default)]
pub struct Amd {
    history: Arc<History>,
    /// This tick's, or empty.
    table: Table,
    table_due_ns: u64,
    is_apu: Option<bool>,
    /// An MI300A is an APU with the table of a discrete card.
    has_no_vram: bool,
    throttle_reasons: Option<u64>,
    /// For each compute die, a sum of percentages and how many.
    die_activity: [(u64, u64); 8],
    xgmi: [Rate; 2],
    ras: Ras,
}

impl Amd {
    pub fn new(history: Arc<History>) -> Self {
        Self { history, ..Self::default() }
    }

    /// Empty if the text files must do.
    fn read_table(&mut self, files: &CardFiles) -> Result<Table, Failure> {
        let now_ns = clock::boot_ns();
        if now_ns < self.table_due_ns {
            return Ok(Table::default());
        }
        let complain = |cause| self.history.warn_once(files.card.address, cause);
        let mut buffer = [0; 8192];
        let parsed = match files.device.read(TABLE, &mut buffer) {
            Ok(bytes) => table::parse(bytes),
            Err(error) if error.raw_os_error() == Some(libc::EFBIG) => Err(Unusable::Malformed),
            Err(error) => match files::failure(TABLE, &error) {
                failure if failure.is_absent() => Err(Unusable::Older),
                failure if files::is_refusal(&failure) => return Err(failure),
                _ => {
                    complain("gpu_metrics cannot be read, so the text files stand in");
                    Err(Unusable::Older)
                }
            },
        };
        match parsed {
            Ok(table) if table.has_impossible_value => {
                complain("gpu_metrics has an impossible value, which is left out")
            }
            Err(Unusable::Malformed) => complain("gpu_metrics has the wrong size, so the text files stand in"),
            Err(Unusable::UnknownVersion) => complain("gpu_metrics has an unknown version, so the text files stand in"),
            _ => {}
        }
        self.is_apu = Some(self.is_apu == Some(true) || parsed == Err(Unusable::OfAnApu));
        if parsed.is_err() {
            self.table_due_ns = if self.is_apu == Some(true) { u64::MAX } else { now_ns + RETRY_NS };
        }
        Ok(parsed.unwrap_or_default())
    }

    fn note_changes_since(&mut self, previous: &Table) {
        let (before, now) = (previous.throttler_counts, self.table.throttler_counts);
        let has_risen = |throttler: usize| before[throttler].is_some() && now[throttler] > before[throttler];
        let can_compare = before.iter().zip(now).any(|(before, now)| before.and(now).is_some());
        self.throttle_reasons =
            self.table.throttle_reasons.or(can_compare.then(|| table::throttler_reasons(has_risen)));
        for ((sum, count), percentage) in self.die_activity.iter_mut().zip(self.table.die_pct) {
            *sum += u64::from(percentage.unwrap_or(0));
            *count += u64::from(percentage.is_some());
        }
    }

    fn memory(&mut self, files: &CardFiles) -> Result<Values, Failure> {
        let bytes = |name| files.number(Place::Device, name, MOST_BYTES);
        let (mut total, mut used) = (bytes("mem_info_vram_total")?, bytes("mem_info_vram_used")?);
        self.has_no_vram = total == 0;
        if self.is_apu() == Some(true) {
            total += bytes("mem_info_gtt_total")?;
            used += bytes("mem_info_gtt_used")?;
        }
        if total > 0 && used <= total {
            Ok([Some(total), Some(used)])
        } else {
            Err(files::nonsense("mem_info_vram_used"))
        }
    }

    /// Of an MI250's two dies, the first reports the power of both and the second 0.
    fn milliwatts(&self, files: &CardFiles) -> Result<Values, Failure> {
        match self.table.watts {
            Some(watts) => Ok([Some(watts * 1000).filter(|_| watts > 0), None]),
            None => Ok(one(files.first_sensor(&["power1_average", "power1_input"], MOST_WATTS * MICRO)? / 1000)),
        }
    }

    fn millijoules(&self, files: &CardFiles) -> Option<u64> {
        let has_unit = self.table.revision > 3 || MI200.contains(&files.card.pci_id.1);
        let energy = self.table.energy.filter(|&energy| energy > 0 && has_unit && self.table.watts != Some(0))?;
        Some(((u128::from(energy) * 1000) >> 16) as u64)
    }

    fn xgmi_rates(&mut self, interval_ns: u64) -> Result<Values, Failure> {
        let [Some(written), Some(read)] = self.table.xgmi_kib else { return Err(Failure::unsupported(TABLE)) };
        Ok([(0, written), (1, read)].map(|(direction, total)| {
            let rate = self.xgmi[direction].per_second(total, 100 * MILLISECOND, interval_ns);
            rate.filter(|&rate| rate <= MOST_KIB_PER_SECOND)
        }))
    }
}

impl Sensors for Amd {
    fn sample(&mut self, &ReadContext { files, .. }: &ReadContext<'_>) -> Result<Values, Failure> {
        let previous = std::mem::take(&mut self.table);
        self.table = self.read_table(files)?;
        self.note_changes_since(&previous);
        let percentage = |tabled: Option<u64>, name| tabled.map_or_else(|| files.sensor(Place::Device, name, 100), Ok);
        let memory = percentage(self.table.memory_pct, "mem_busy_percent").ok();
        match percentage(self.table.gfx_pct, "gpu_busy_percent") {
            Err(failure) if failure.is_absent() && memory.is_some() => Ok([None, memory]),
            gfx => Ok([Some(gfx?), memory]),
        }
    }

    fn read(&mut self, reading: Reading, context: &ReadContext<'_>) -> Result<Values, Failure> {
        let (files, table) = (context.files, self.table);
        let clock = |name| files.sensor(Place::Hwmon, name, MOST_MHZ * MICRO).map(|hertz| hertz / MICRO);
        let temperature = || Ok(files.first_sensor(&["temp1_input", "temp2_input"], MOST_CELSIUS * 1000)? / 1000);
        let value = match reading {
            Reading::Memory if self.is_apu.is_none() => return Ok([None; 2]),
            Reading::Memory => return self.memory(files),
            Reading::Power => return self.milliwatts(files),
            Reading::Nvlink => return self.xgmi_rates(context.interval_ns),
            Reading::Throttle if table.throttler_counts != [None; 5] => return Ok([self.throttle_reasons, None]),
            Reading::Throttle => table.throttle_reasons.ok_or(Failure::unsupported(TABLE)),
            Reading::Temperature => table.celsius.map_or_else(temperature, Ok),
            Reading::SmClock => table.gfx_mhz.map_or_else(|| clock("freq1_input"), Ok),
            Reading::MemClock => table.memory_mhz.map_or_else(|| clock("freq2_input"), Ok),
            Reading::Encoder | Reading::Decoder => {
                table.video_pct.map_or_else(|| files.sensor(Place::Device, "vcn_busy_percent", 100), Ok)
            }
            Reading::Fan => files.sensor(Place::Hwmon, "pwm1", 255).map(|duty| (duty * 100 + 127) / 255),
            Reading::PowerLimit => files.first_sensor(&["power1_cap"], MOST_WATTS * MICRO).map(|limit| limit / 1000),
            Reading::Energy => self.millijoules(files).ok_or(Failure::unsupported(TABLE)),
            Reading::EccCorrected => self.ras.counts(files).map(|counts| counts.corrected),
            Reading::EccUncorrected => return self.ras.counts(files).map(|counts| counts.unrepaired()),
            _ => Err(Failure::unsupported("amdgpu")),
        };
        value.map(one)
    }

    fn rest(&mut self) {
        self.table = Table::default();
        self.xgmi = Default::default();
        self.die_activity = Default::default();
    }

    fn read_at_rest(&mut self, reading: Reading, files: &CardFiles) -> Result<Values, Failure> {
        let counts = self.ras.last_counts();
        match reading {
            // Until the table has been read, only that it is suspended shows that this is no APU.
            Reading::Memory if self.is_apu.is_some() || files.require_awake().is_err() => self.memory(files),
            Reading::EccCorrected => Ok([counts.map(|counts| counts.corrected), None]),
            Reading::EccUncorrected => Ok(counts.map(|counts| counts.unrepaired()).unwrap_or_default()),
            _ => Ok([None; 2]),
        }
    }

    fn is_apu(&self) -> Option<bool> {
        self.is_apu.map(|by_table| by_table || self.has_no_vram)
    }

    fn take_die_activity(&mut self) -> [Option<u8>; 8] {
        std::mem::take(&mut self.die_activity).map(|(sum, count)| (count > 0).then(|| sum.div_ceil(count) as u8))
    }
}
