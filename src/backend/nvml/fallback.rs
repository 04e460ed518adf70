use super::error::Result;
use crate::backend::failure::Next;

/// Chooses between a newer call and the older one that it replaced.
///
/// The two can measure slightly different things, so once the newer has worked a failure of it is just a failure.
#[derive(Default)]
pub struct Fallback {
    preferred_has_worked: bool,
    skips_left: u32,
    skips: u32,
}

impl Fallback {
    pub fn call<T>(&mut self, preferred: impl FnOnce() -> Result<T>, other: impl FnOnce() -> Result<T>) -> Result<T> {
        const MOST_SKIPS: u32 = 600;
        if self.skips_left > 0 {
            self.skips_left -= 1;
            return other();
        }
        let outcome = preferred();
        match outcome {
            Ok(_) => self.preferred_has_worked = true,
            // A symbol can exist and still fail every time with UNKNOWN.
            Err(error) if !self.preferred_has_worked && matches!(error.next(), Next::Absent | Next::Retry) => {
                let value = other().map_err(|second| if error.is_absent() { second } else { error })?;
                self.skips = (self.skips * 2).clamp(1, MOST_SKIPS);
                self.skips_left = self.skips;
                return Ok(value);
            }
            Err(_) => {}
        }
        outcome
    }
}
