//! `--workloads` and `--report`, for people or as JSON.

use super::{NodeFiles, find, json, list, report, table};
use crate::cli::{Format, ShowOptions};
use crate::schema::spec;
use crate::support::problem::Problem;
use crate::tools::text::destination::Destination;
use crate::tools::text::json::indented;
use crate::tools::view::View;

pub fn workloads(options: &ShowOptions) -> Result<(), Problem> {
    let (view, destination) = (read_totals(options)?, Destination::of(options));
    let list = list(&view, &NodeFiles::read(options.host_path.as_deref()));
    let text = match options.format {
        Format::Json => indented(&json::document(&view, &list))?,
        _ => table::render(&view, &list, destination.columns()),
    };
    destination.write(&text).map(drop)
}

pub fn report(options: &ShowOptions, name: &str) -> Result<(), Problem> {
    let (view, destination) = (read_totals(options)?, Destination::of(options));
    let list = list(&view, &NodeFiles::read(options.host_path.as_deref()));
    let report = report::Report::of(&view, find(&list, name)?);
    let text = match options.format {
        Format::Json => indented(&report.document())?,
        _ => report.page(destination.columns()),
    };
    destination.write(&text).map(drop)
}

fn read_totals(options: &ShowOptions) -> Result<View, Problem> {
    let view = View::read(&options.pin_dir)?;
    if view.status().is_none() || view.missing.contains(&spec::GPU_WORKLOAD.name) {
        return Err(Problem::new(
            "the daemon that wrote these maps keeps no totals for cgroups",
            "restart the service, so that this version of gpu-ebpf-bridge writes them",
        ));
    }
    Ok(view)
}
