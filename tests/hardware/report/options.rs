//! The command line.

use crate::Outcome;
use lexopt::prelude::*;
use std::path::PathBuf;
use std::time::Duration;

const HELP: &str = "\
Tests gpu-ebpf-bridge on this machine's GPUs, and writes a report with UUIDs and serial numbers masked.

  --output=FILE             where the report goes (gpu-report.txt)
  --seconds=N               how long to time NVML, and then to measure freshness (20)
  --patience=N              how many seconds to wait for any one answer (45)
  --skip=PART,...           leave out load, timing or freshness
  --nvml-library-path=FILE  passed to the bridge

The exit status is 0 if the bridge agrees with the vendor's tool, 2 for bad usage and 1 for anything else.";

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Load,
    Timing,
    Freshness,
}

pub struct Options {
    /// The folder that holds this program and the others.
    pub bundle: PathBuf,
    pub output: PathBuf,
    pub window: Duration,
    pub patience: Duration,
    pub library: Option<PathBuf>,
    skipped: Vec<Part>,
}

impl Options {
    pub fn parse() -> Result<Self, lexopt::Error> {
        let program = std::env::current_exe().map_err(|error| format!("cannot find this program's folder: {error}"))?;
        let mut options = Self {
            bundle: program.with_file_name(""),
            output: "gpu-report.txt".into(),
            window: Duration::from_secs(20),
            patience: Duration::from_secs(45),
            library: None,
            skipped: Vec::new(),
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("output") => options.output = parser.value()?.into(),
                Long("seconds") => options.window = parser.value()?.parse_with(seconds)?,
                Long("patience") => options.patience = parser.value()?.parse_with(seconds)?,
                Long("skip") => options.skipped.extend(parser.value()?.parse_with(parts)?),
                Long("nvml-library-path") => options.library = Some(parser.value()?.into()),
                Long("help") | Short('h') => {
                    println!("{HELP}");
                    std::process::exit(0);
                }
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(options)
    }

    pub fn wants(&self, part: Part) -> Outcome<()> {
        if self.skipped.contains(&part) { Err("left out with --skip".into()) } else { Ok(()) }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 1..=3600) => Ok(Duration::from_secs(seconds)),
        _ => Err("give a whole number of seconds from 1 to 3600"),
    }
}

fn parts(list: &str) -> Result<Vec<Part>, &'static str> {
    let part = |name: &str| match name.trim() {
        "load" => Ok(Part::Load),
        "timing" => Ok(Part::Timing),
        "freshness" => Ok(Part::Freshness),
        _ => Err("the parts are load, timing and freshness"),
    };
    list.split(',').map(part).collect()
}
