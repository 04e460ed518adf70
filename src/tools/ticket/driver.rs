//! What the drivers say of each card, asked just now.

use crate::backend::interface::{Answer, Context, GpuReader};
use crate::backend::reading::Reading;
use crate::backend::{self, Opened, SourceOptions};
use crate::model::{Identity, Metrics};
use crate::support::problem::Problem;
use crate::tools::patience::{FOR_A_DRIVER, FOR_A_GPU, Patience};

pub struct Examined {
    pub index: usize,
    pub identity: Identity,
    pub driver: String,
    /// The serial number and the like, each with its label.
    pub nameplate: Vec<(&'static str, String)>,
    pub metrics: Metrics,
}

#[derive(Default)]
pub struct Answers {
    pub cards: Vec<Examined>,
    /// Why a card may not be among those.
    pub failures: Vec<Problem>,
}

pub fn ask(options: &SourceOptions, patience: &mut Patience) -> Answers {
    let (mut answers, mut first) = (Answers::default(), 0);
    for mut backend in backend::select(&SourceOptions { symlink_devices: false, ..options.clone() }) {
        let opened = patience.within(FOR_A_DRIVER, move || backend.open().map_err(|unavailable| unavailable.problem));
        let Opened { session, gpu_count, versions, .. } = match opened {
            Ok(opened) => opened,
            Err(problem) => {
                answers.failures.push(problem);
                continue;
            }
        };
        for own_index in 0..gpu_count as usize {
            let (reader, driver, interval_ns) = (session.reader(own_index), versions.clone(), options.interval_ns);
            match patience.within(FOR_A_GPU, move || examine(reader, first + own_index, driver, interval_ns)) {
                Ok(card) => answers.cards.push(card),
                Err(problem) => answers.failures.push(problem),
            }
        }
        first += gpu_count as usize;
        answers.failures.extend(patience.close(session).err());
    }
    answers
}

/// A sick card may fail some readings and give others, so each is tried.
fn examine(
    mut reader: Box<dyn GpuReader>,
    index: usize,
    driver: String,
    interval_ns: u64,
) -> Result<Examined, Problem> {
    reader.open().map_err(|failure| failure.problem(&format!("GPU {index} cannot be opened")))?;
    let (context, mut answer) = (Context { interval_ns, ..Context::default() }, Answer::default());
    // Part of an identity is better than none.
    let _ = reader.read(Reading::Identity, &context, &mut answer);
    let mut metrics = Metrics::default();
    for &reading in Reading::ALL {
        let is_wanted = reading.row().fills.iter().any(|metric| super::COUNTERS.iter().any(|row| row.0 == *metric));
        if is_wanted && reader.read(reading, &context, &mut answer).is_ok() {
            reading.row().fills.iter().for_each(|&metric| metrics[metric] = answer.metrics[metric]);
        }
    }
    Ok(Examined { index, identity: answer.identity, driver, nameplate: reader.nameplate(), metrics })
}
