//! The parts of the library that gpu-stalls shares, so that the two programs look and behave alike.

pub use crate::host::{Cgroups, join_host_namespace, procfs};
pub use crate::maps::privilege;
pub use crate::model::Pid;
pub use crate::support::problem::Problem;
pub use crate::support::{clock, output, text};
pub use crate::tools::dump::prometheus::exposition;
pub use crate::tools::text::destination::replace_file;
pub use crate::tools::text::{json, units};
pub use crate::tools::workloads::findings;

pub mod cli {
    pub use crate::cli::flags::{HELP, PIN_DIR, VERSION};
    pub use crate::cli::program::{Flag, Group, Program, switch, valued};
    pub use crate::cli::words::Given;
    pub use crate::support::duration::parse as parse_duration;
}
