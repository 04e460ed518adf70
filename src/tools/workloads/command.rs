//! `--workloads`: the list of workloads, as a table or as JSON.

use super::{NodeFiles, json, list, table};
use crate::cli::{Format, ShowOptions};
use crate::support::problem::Problem;
use crate::tools::text::destination::Destination;
use crate::tools::text::json::indented;
use crate::tools::view::View;

pub fn workloads(options: &ShowOptions) -> Result<(), Problem> {
    let (view, destination) = (View::read(&options.pin_dir)?, Destination::of(options));
    if view.status().is_none() || view.missing.contains(&crate::schema::spec::GPU_CGROUP_TREE.name) {
        return Err(Problem::new(
            "the daemon that wrote these maps keeps no totals for cgroups",
            "restart the service, so that this version of gpu-ebpf-bridge writes them",
        ));
    }
    let list = list(&view, &NodeFiles::read(options.host_path.as_deref()));
    let text = match options.format {
        Format::Json => indented(&json::document(&view, &list))?,
        _ => table::render(&view, &list, destination.columns()),
    };
    destination.write(&text).map(drop)
}
