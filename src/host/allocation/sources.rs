//! Where each source of allocations is, and whether it can be used.

use super::entry::Parsed;
use super::files::Files;
use super::{devices, jobs, kubelet};
use crate::model::{AllocationSource, NodePaths};
use crate::support::{change_log::ChangeLog, text};
use log::{info, warn};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

const JOB_FILES_DIR: &str = "/run/gpu-ebpf-bridge/allocations";
const JOBSTATS_DIR: &str = "/run/gpustat";
const LARGEST_KUBELET_FILE: u64 = 16 << 20;
const LARGEST_JOB_FILE: u64 = 16 << 10;
const MOST_JOB_FILES: usize = 4096;

#[derive(Clone, Default, PartialEq)]
pub enum Condition {
    /// It has never been there.
    #[default]
    Absent,
    Read,
    /// With the path and the cause.
    Failed(String),
}

pub struct Source {
    pub kind: AllocationSource,
    pub path: PathBuf,
    pub condition: Condition,
    log: ChangeLog<Condition>,
}

impl Source {
    pub fn all(paths: &NodePaths) -> Vec<Self> {
        use AllocationSource::*;
        let places = [
            (DevicePlugins, Some(paths.kubelet_dir.join("device-plugins/kubelet_internal_checkpoint"))),
            (Dra, Some(paths.kubelet_dir.join("dra_manager_state"))),
            (JobFiles, Some(JOB_FILES_DIR.into())),
            (Jobstats, Some(JOBSTATS_DIR.into())),
            (DcgmMapping, paths.hpc_job_mapping_dir.clone()),
        ];
        let source = |(kind, path): (_, Option<PathBuf>)| {
            Some(Self { kind, path: path?, condition: Condition::Absent, log: ChangeLog::default() })
        };
        places.into_iter().filter_map(source).collect()
    }

    /// Returns what those of its files say that can be trusted.
    pub fn read(&mut self, files: &mut Files) -> Vec<Rc<Parsed>> {
        let mut usable = Vec::new();
        self.condition = match self.parse(files) {
            // The operator named the mapping directory, so it should be there.
            Err(error) if is_missing(&error) && self.kind != AllocationSource::DcgmMapping => match self.condition {
                Condition::Absent => Condition::Absent,
                _ => failure(&self.path, "it is missing"),
            },
            Err(error) => failure(&self.path, &error.to_string()),
            Ok(parsed) => {
                let failed = parsed.iter().find_map(|(path, parsed)| Some(failure(path, (**parsed).as_ref().err()?)));
                // A job's own file is complete in itself. Where each GPU has a file, the bad one may be about any job.
                if failed.is_none() || self.kind == AllocationSource::JobFiles {
                    usable.extend(parsed.into_iter().map(|(_, parsed)| parsed));
                }
                failed.unwrap_or(Condition::Read)
            }
        };
        if self.log.should_log(&self.condition) {
            match &self.condition {
                Condition::Failed(cause) => warn!("allocation is unknown until this is mended: {cause}"),
                _ => info!("reading allocations from {}", self.path.display()),
            }
        }
        usable
    }

    fn parse(&self, files: &mut Files) -> io::Result<Vec<(PathBuf, Rc<Parsed>)>> {
        let parse = match self.kind {
            AllocationSource::DevicePlugins => kubelet::device_plugin_checkpoint,
            AllocationSource::Dra => kubelet::dra_state,
            _ => return self.parse_directory(files),
        };
        Ok(vec![(self.path.clone(), files.parse(&self.path, LARGEST_KUBELET_FILE, parse)?)])
    }

    fn parse_directory(&self, files: &mut Files) -> io::Result<Vec<(PathBuf, Rc<Parsed>)>> {
        let listing = fs::read_dir(files.locate(&self.path)?)?.take(MOST_JOB_FILES + 1);
        let mut names = listing.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        if names.len() > MOST_JOB_FILES {
            return Err(io::Error::other(format!("it has more than {MOST_JOB_FILES} files")));
        }
        names.sort();
        let mut parsed = Vec::new();
        for name in names {
            let (path, name) = (self.path.join(&name), name.to_string_lossy());
            let outcome = match (self.kind, devices::from_id_or_index(&name)) {
                _ if jobs::is_temporary(&name) => continue,
                (AllocationSource::JobFiles, _) => files.parse(&path, LARGEST_JOB_FILE, jobs::job_file),
                (_, Some(device)) => files.parse(&path, LARGEST_JOB_FILE, |bytes| jobs::gpu_file(&device, bytes)),
                (_, None) => continue,
            };
            match outcome {
                // An epilog has just removed it.
                Err(error) if is_missing(&error) => {}
                outcome => parsed.push((path, outcome.unwrap_or_else(|error| Rc::new(Err(error.to_string()))))),
            }
        }
        Ok(parsed)
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn failure(path: &Path, cause: &str) -> Condition {
    Condition::Failed(text::printable(&[path.as_os_str().as_bytes(), b": ", cause.as_bytes()].concat()))
}
