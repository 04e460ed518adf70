//! Takes one card's readings. Once a tick it sees whether the card is there and awake, and samples it.

use super::amd::Amd;
use super::card_files::{ASLEEP, CardFiles, VANISHED};
use super::cards::{self, Driver};
use super::intel::Intel;
use super::processes::{Listing, Processes};
use super::sensors::{ReadContext, Sensors, Values, one};
use super::shared::Shared;
use super::sleep::{PowerState, Sleep};
use super::{files, identity};
use crate::backend::failure::{Failure, Next};
use crate::backend::interface::{Answer, Context, GpuReader};
use crate::backend::reading::Reading;
use crate::model::PciAddress;
use crate::model::{Condition, Identity};
use crate::support::clock::{self, SECOND};
use crate::support::text::Text;
use std::sync::Arc;

/// A card stays open for this long while its sensors refuse, so that the event which ends a reset is heard.
const LONGEST_RESET_NS: u64 = 15 * SECOND;

const WEDGED: Failure = Failure {
    call: "the driver",
    meaning: "the GPU is wedged",
    code: None,
    remedy: "send SIGUSR1, unbind and bind its driver or reset it, then send SIGUSR2",
    next: Next::DeviceLost,
    condition: Condition::ResetRequired,
};

pub struct Reader {
    shared: Arc<Shared>,
    address: Option<PciAddress>,
    open: Option<OpenCard>,
}

struct OpenCard {
    files: CardFiles,
    sensors: Box<dyn Sensors>,
    processes: Processes,
    sleep: Sleep,
    identity: Option<Identity>,
    partition_mode: Result<Text<32>, Failure>,
    /// What the latest look found.
    looked_at_ns: Option<u64>,
    power_state: PowerState,
    utilization: Result<Values, Failure>,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, address: Option<PciAddress>) -> Self {
        Self { shared, address, open: None }
    }
}

impl GpuReader for Reader {
    fn open(&mut self) -> Result<(), Failure> {
        self.open = None;
        let shared = &self.shared;
        let found = cards::find(&shared.sys).unwrap_or_default();
        let card = found.into_iter().find(|card| Some(card.address) == self.address).ok_or(VANISHED)?;
        let files = CardFiles::open(&shared.sys, card).map_err(|_| VANISHED)?;
        let sensors: Box<dyn Sensors> = match card.driver {
            Driver::Amdgpu => Box::new(Amd::new(shared.history.clone())),
            driver => Box::new(Intel::new(driver, card.render_minor.map(|minor| shared.render_node(minor)))),
        };
        self.open = Some(OpenCard {
            files,
            sensors,
            processes: Processes::default(),
            sleep: Sleep::default(),
            identity: None,
            partition_mode: Err(ASLEEP),
            looked_at_ns: None,
            power_state: PowerState::default(),
            utilization: Ok([None; 2]),
        });
        Ok(())
    }

    fn read(&mut self, reading: Reading, context: &Context, answer: &mut Answer) -> Result<(), Failure> {
        let card = self.open.as_mut().ok_or(VANISHED)?;
        let values = match card.read(reading, &self.shared, context, answer) {
            Err(ASLEEP) => [None; 2],
            values => values?,
        };
        // The row can be longer than two, and the answer is kept between readings.
        answer.fill(reading, &[values[0], values[1], None]);
        Ok(())
    }

    fn nameplate(&self) -> Vec<(&'static str, String)> {
        self.open.as_ref().map(|card| identity::nameplate(&card.files)).unwrap_or_default()
    }
}

impl OpenCard {
    fn read(
        &mut self,
        reading: Reading,
        shared: &Shared,
        context: &Context,
        answer: &mut Answer,
    ) -> Result<Values, Failure> {
        // A card without utilization is rarely asked for it, and a slow one's other readings come late.
        let is_outdated = self.looked_at_ns.is_none_or(|at_ns| clock::boot_ns() >= at_ns + shared.interval_ns / 2);
        if reading == Reading::Utilization || is_outdated && !Reading::AT_OPENING.contains(&reading) {
            self.look(shared);
        }
        if let Err(failure) = self.utilization
            && failure.next == Next::DeviceLost
        {
            return Err(failure);
        }
        let listing = Listing { shared, card: self.files.card, is_partitioned: context.is_partitioned };
        let is_awake = self.power_state == PowerState::Awake;
        let listed = match reading {
            Reading::Utilization => return self.utilization,
            Reading::MigMode => return self.is_partitioned().map(|is_partitioned| one(is_partitioned.into())),
            Reading::Recovery => return shared.watching.map(|()| one(self.is_wedged(shared).into())),
            Reading::XidWatch => shared.watching,
            Reading::Identity => self.identify(answer),
            Reading::ComputeList => self.processes.compute_list(listing, answer),
            Reading::GraphicsList => {
                self.processes.graphics_list(listing, &self.files, (self.sensors.is_apu(), !is_awake), answer)
            }
            Reading::ProcessLoad => self.processes.loads(listing, self.power_state == PowerState::Asleep, answer),
            Reading::Partitions => self.list_partitions(shared, answer),
            _ if !SENSED.contains(&reading) => Err(Failure::unsupported(self.files.card.driver.name())),
            _ if is_awake => return self.sensors.read(reading, &read_context(&self.files, &self.processes, shared)),
            _ => return self.sensors.read_at_rest(reading, &self.files),
        };
        listed.map(|()| [None; 2])
    }

    fn look(&mut self, shared: &Shared) {
        self.utilization = if self.files.is_present(&shared.sys) { self.sample(shared) } else { Err(VANISHED) };
        self.looked_at_ns = Some(clock::boot_ns());
    }

    fn sample(&mut self, shared: &Shared) -> Result<Values, Failure> {
        let (now_ns, address) = (clock::boot_ns(), self.files.card.address);
        self.power_state = self.sleep.look(&self.files, self.processes.keep_gpu_awake(shared, self.files.card), now_ns);
        let mut sampled = Ok([(self.power_state == PowerState::Asleep).then_some(0), None]);
        if self.power_state == PowerState::Awake {
            sampled = self.sensors.sample(&read_context(&self.files, &self.processes, shared));
            self.sleep.note(sampled.is_ok_and(|[busy, _]| busy > Some(self.sensors.idle_pct())), now_ns);
        }
        let is_refused = sampled.as_ref().is_err_and(files::is_refusal);
        let refused_for_ns = shared.history.note_refusal(address, is_refused, now_ns);
        if is_refused {
            self.power_state = PowerState::LeftAlone;
        }
        if self.power_state != PowerState::Awake {
            self.sensors.rest();
        }
        match sampled {
            Err(failure) if !failure.is_absent() && self.is_wedged(shared) => Err(WEDGED),
            Err(_) if is_refused && refused_for_ns < LONGEST_RESET_NS => Ok([None; 2]),
            _ => sampled,
        }
    }

    fn is_wedged(&self, shared: &Shared) -> bool {
        shared.history.is_wedged(self.files.card.address, self.files.inode)
    }

    fn identify(&mut self, answer: &mut Answer) -> Result<(), Failure> {
        self.files.look_for_hwmon();
        let (identity, failure) = self.identity.map_or_else(|| identity::read(&self.files), |known| (known, None));
        answer.identity = identity;
        self.identity = failure.is_none().then_some(identity);
        failure.map_or(Ok(()), Err)
    }

    /// The driver asks the GPU, whose mode cannot change while it sleeps.
    fn is_partitioned(&mut self) -> Result<bool, Failure> {
        if self.power_state == PowerState::Awake && self.files.require_awake().is_ok() {
            self.partition_mode = identity::partition_mode(&self.files);
        }
        self.partition_mode.map(|mode| mode.bytes() != b"SPX")
    }

    fn list_partitions(&mut self, shared: &Shared, answer: &mut Answer) -> Result<(), Failure> {
        let kfd = shared.fresh_kfd();
        if let Some(failure) = kfd.failure(self.files.card.address) {
            return Err(failure);
        }
        let names = (self.identity.ok_or(ASLEEP)?.uuid, self.partition_mode?);
        identity::partitions(&self.files, names, &kfd, self.sensors.take_die_activity(), &mut answer.partitions);
        Ok(())
    }
}

/// What some card's sensors give.
const SENSED: [Reading; 14] = [
    Reading::Memory,
    Reading::Power,
    Reading::Throttle,
    Reading::Temperature,
    Reading::SmClock,
    Reading::MemClock,
    Reading::Encoder,
    Reading::Decoder,
    Reading::Nvlink,
    Reading::EccCorrected,
    Reading::EccUncorrected,
    Reading::Fan,
    Reading::PowerLimit,
    Reading::Energy,
];

fn read_context<'a>(files: &'a CardFiles, processes: &Processes, shared: &Shared) -> ReadContext<'a> {
    ReadContext { files, interval_ns: shared.interval_ns, clients_load: processes.total_load(shared) }
}
