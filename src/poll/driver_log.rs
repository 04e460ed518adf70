//! What the log says about one driver. It outlives sessions, so that a fault which ends each of them is said once.

use crate::backend::failure::Failure;
use crate::backend::interface::{Absence, Unavailable};
use crate::support::{change_log::ChangeLog, problem::Problem};
use log::{info, warn};

#[derive(Default)]
pub struct DriverLog {
    /// Logged once the session has shown that it works, with what it lacks.
    greeting: Option<(String, Vec<Problem>)>,
    /// Either a problem or a greeting.
    said: ChangeLog<String>,
    events_fail: ChangeLog<bool>,
}

impl DriverLog {
    pub fn note_session(&mut self, greeting: String, shortcomings: Vec<Problem>) {
        self.greeting = Some((greeting, shortcomings));
    }

    /// For when the operator is watching: the next outcome is logged even if it is the same as before.
    pub fn log_next_outcome(&mut self) {
        self.said = ChangeLog::default();
    }

    pub fn report_working(&mut self) {
        if let Some((greeting, shortcomings)) = self.greeting.take_if(|(greeting, _)| self.said.should_log(greeting)) {
            info!("{greeting}");
            for problem in shortcomings {
                warn!("{problem}");
            }
        }
    }

    pub fn report_unavailable(&mut self, Unavailable { problem, absence }: &Unavailable, another_is_open: bool) {
        if self.said.should_log(&problem.cause) {
            match (another_is_open, absence) {
                (false, _) => warn!("waiting for a GPU: {problem}"),
                (true, Absence::NotInstalled) => info!("going on without one vendor: {}", problem.cause),
                (true, _) => warn!("going on without one vendor: {problem}"),
            }
        }
    }

    pub fn report_events(&mut self, failure: Option<Failure>) {
        if self.events_fail.should_log(&failure.is_some()) {
            match failure {
                Some(failure) => warn!("{}", failure.problem("the driver's Xid events are not being watched")),
                None => info!("the driver's Xid events are being watched again"),
            }
        }
    }
}
