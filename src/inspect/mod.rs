//! The tools that look at a bridge from outside. None takes a lock or writes to a map.

mod check;
mod check_driver;
mod destination;
mod event_json;
mod events;
mod gpu_health;
mod grid;
mod health;
mod json;
mod json_object;
mod live;
mod partitions;
mod plain;
mod processes;
mod prometheus;
mod report;
#[cfg(test)]
mod samples;
mod table;
mod terminal;
mod trouble;
mod units;
mod verdict;
mod view;
mod watch;
mod workloads;

pub use check::check;
pub use events::events;
pub use gpu_health::gpu_health;
pub use health::{health, ready};
pub use watch::watch;

use crate::cli::{Format, ShowOptions};
use crate::schema::Records;
use crate::support::problem::Problem;
use destination::Destination;
use view::View;
use workloads::NodeFiles;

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
        Format::Json => json::document(&view?).into_indented()?,
        // That there are no maps is an answer too, and must replace the last one.
        Format::Prometheus => {
            let view = view.inspect_err(|problem| log::info!("{problem}"));
            prometheus::render(view.as_ref().ok(), &node())
        }
    };
    destination.write(&text).map(drop)
}

pub fn workloads(options: &ShowOptions) -> Result<(), Problem> {
    let (view, destination) = (View::read(&options.pin_dir)?, Destination::of(options));
    if view.status().is_none() || view.missing.contains(&crate::schema::spec::GPU_CGROUP_TREE.name) {
        return Err(Problem::new(
            "the daemon that wrote these maps keeps no totals for cgroups",
            "restart the service, so that this version of gpu-ebpf-bridge writes them",
        ));
    }
    let list = workloads::list(&view, &NodeFiles::read(options.host_path.as_deref()));
    let text = match options.format {
        Format::Json => workloads::json::document(&view, &list).into_indented()?,
        _ => workloads::table::render(&view, &list, destination.columns()),
    };
    destination.write(&text).map(drop)
}

/// What `--dump --format=json` would print if the maps held these records, on one line.
pub fn json_line(records: &Records) -> Result<String, Problem> {
    json::document(&View::of(records.clone())).into_line()
}
