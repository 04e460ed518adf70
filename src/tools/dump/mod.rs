//! `--dump`: all that the maps hold, in one of four formats.

pub mod json;
mod plain;
pub mod prometheus;
pub mod table;

use super::workloads::NodeFiles;
use crate::cli::{Format, ShowOptions};
use crate::schema::Records;
use crate::support::problem::Problem;
use crate::tools::text::destination::Destination;
use crate::tools::text::json::{indented, line};
use crate::tools::view::View;

pub fn dump(options: &ShowOptions) -> Result<(), Problem> {
    let (view, destination) = (View::read(&options.pin_dir), Destination::of(options));
    let node = || NodeFiles::read(options.host_path.as_deref());
    let text = match options.format {
        Format::Plain => {
            let view = view?;
            for caveat in view.caveats() {
                log::error!("{caveat}");
            }
            plain::render(&view.records)
        }
        Format::Table => table::render(&view?, &node(), destination.columns()),
        Format::Json => indented(&json::document(&view?))?,
        // That there are no maps is an answer too, and must replace the last one.
        Format::Prometheus => {
            let view = view.inspect_err(|problem| log::info!("{problem}"));
            prometheus::render(&view, &options.pin_dir, &node())
        }
    };
    destination.update(&text).map(drop)
}

/// What `--dump --format=json` would print if the maps held these records, on one line.
pub fn json_line(records: &Records) -> Result<String, Problem> {
    line(&json::document(&View::of(records.clone())))
}
