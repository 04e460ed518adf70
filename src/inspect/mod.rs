//! The tools that look at a bridge from outside. None takes a lock or writes to a map.

mod check;
mod check_driver;
mod event_json;
mod events;
mod gpu_health;
mod grid;
mod health;
mod json;
mod json_object;
mod live;
mod plain;
mod report;
mod table;
mod terminal;
mod units;
mod verdict;
mod view;
mod watch;

pub use check::check;
pub use events::events;
pub use gpu_health::gpu_health;
pub use health::{health, ready};
pub use watch::watch;

use crate::cli::Format;
use crate::schema::Records;
use crate::support::{output, problem::Problem};
use std::path::Path;
use view::View;

pub fn dump(directory: &Path, format: Format) -> Result<(), Problem> {
    let view = View::read(directory)?;
    output::print(&match format {
        Format::Plain => {
            view.caveats().iter().for_each(|caveat| log::error!("{caveat}"));
            plain::render(&view.records)
        }
        Format::Table => table::render(&view),
        Format::Json => json::render(&view)?,
    })
}

/// What `--dump --format=json` would print if the maps held these records, on one line.
pub fn json_line(records: &Records) -> Result<String, Problem> {
    json::render_line(&View::of(records.clone()))
}
