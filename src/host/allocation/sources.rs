//! Where each source of allocations is, and whether it can be used.

use super::entry::Parsed;
use super::files::Files;
use super::{devices, dra, jobs, kubelet};
use crate::model::{AllocationSource, NodePaths};
use crate::support::{change_log::ChangeLog, text};
use log::{info, warn};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Kubelet keeps the device plugins here, wherever its own directory is.
const USUAL_KUBELET_DIR: &str = "/var/lib/kubelet";
const PLUGIN_CHECKPOINT: &str = "device-plugins/kubelet_internal_checkpoint";
const DRA_STATE: &str = "dra_manager_state";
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
    /// The names of its files that cannot be used. None if it cannot be listed.
    pub damaged_files: Option<Vec<String>>,
    kubelet_dir: PathBuf,
    log: ChangeLog<Condition>,
}

impl Source {
    pub fn all(paths: &NodePaths) -> Vec<Self> {
        use AllocationSource::{DcgmMapping, DevicePlugins, Dra, JobFiles, Jobstats};
        let places = [
            (DevicePlugins, Some(Path::new(USUAL_KUBELET_DIR).join(PLUGIN_CHECKPOINT))),
            (Dra, Some(paths.kubelet_dir.join(DRA_STATE))),
            (JobFiles, Some(JOB_FILES_DIR.into())),
            (Jobstats, Some(JOBSTATS_DIR.into())),
            (DcgmMapping, paths.hpc_job_mapping_dir.clone()),
        ];
        let source = |(kind, path): (_, Option<PathBuf>)| {
            let (condition, damaged_files, log) = Default::default();
            Some(Self { kind, path: path?, condition, damaged_files, kubelet_dir: paths.kubelet_dir.clone(), log })
        };
        places.into_iter().filter_map(source).collect()
    }

    /// Whether kubelet may have this file in a directory that cannot be seen from here, as in a pod that mounts only
    /// a part of it.
    pub fn may_be_hidden(&self, files: &Files) -> bool {
        let any_exists = |top: &Path, names: &[&str]| names.iter().any(|name| files.exists(&top.join(name)));
        self.condition == Condition::Absent
            && match self.kind {
                AllocationSource::DevicePlugins => {
                    !any_exists(Path::new(USUAL_KUBELET_DIR), &["device-plugins", "pods", DRA_STATE])
                }
                // Every kubelet makes this folder.
                AllocationSource::Dra => !any_exists(&self.kubelet_dir, &["pods"]),
                _ => false,
            }
    }

    /// Returns what those of its files say that can be trusted.
    pub fn read(&mut self, files: &mut Files) -> Vec<Rc<Parsed>> {
        let mut usable = Vec::new();
        self.damaged_files = None;
        self.condition = match self.parse(files) {
            // The operator named the mapping directory, so it should be there.
            Err(error) if is_missing(&error) && self.kind != AllocationSource::DcgmMapping => match self.condition {
                Condition::Absent => Condition::Absent,
                _ => failure(&self.path, "it is missing"),
            },
            Err(error) => failure(&self.path, &error.to_string()),
            Ok(parsed) => {
                let failed = parsed.iter().find_map(|(path, parsed)| Some(failure(path, (**parsed).as_ref().err()?)));
                let damaged =
                    parsed.iter().filter(|(_, parsed)| parsed.is_err()).filter_map(|(path, _)| path.file_name());
                self.damaged_files = Some(damaged.map(|name| name.to_string_lossy().into()).collect());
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

    fn parse(&mut self, files: &mut Files) -> io::Result<Vec<(PathBuf, Rc<Parsed>)>> {
        match self.kind {
            AllocationSource::DevicePlugins => {
                // A kubelet in a container has the usual directory elsewhere on the host.
                let places = [Path::new(USUAL_KUBELET_DIR), &self.kubelet_dir].map(|top| top.join(PLUGIN_CHECKPOINT));
                if let Some(found) = places.into_iter().find(|path| files.exists(path)) {
                    self.path = found;
                }
                let parsed = files.parse(&self.path, LARGEST_KUBELET_FILE, kubelet::device_plugin_checkpoint)?;
                Ok(vec![(self.path.clone(), parsed)])
            }
            AllocationSource::Dra => {
                let claims = files.parse(&self.path, LARGEST_KUBELET_FILE, dra::kubelet_state)?;
                let of_drivers = dra::DRIVER_FILES.into_iter().filter_map(|(name, parse)| {
                    let path = self.kubelet_dir.join(name);
                    let parsed = unless_missing(files.parse(&path, LARGEST_KUBELET_FILE, parse))?;
                    Some((path, parsed))
                });
                Ok(of_drivers.chain([(self.path.clone(), claims)]).collect())
            }
            _ => self.parse_directory(files),
        }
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
                (AllocationSource::JobFiles, _) => {
                    files.parse(&path, LARGEST_JOB_FILE, |bytes| jobs::job_file(&name, bytes))
                }
                (_, Some(device)) => files.parse(&path, LARGEST_JOB_FILE, |bytes| jobs::gpu_file(&device, bytes)),
                (_, None) => continue,
            };
            // An epilog may just have removed it.
            parsed.extend(unless_missing(outcome).map(|outcome| (path, outcome)));
        }
        Ok(parsed)
    }
}

fn unless_missing(outcome: io::Result<Rc<Parsed>>) -> Option<Rc<Parsed>> {
    match outcome {
        Err(error) if is_missing(&error) => None,
        outcome => Some(outcome.unwrap_or_else(|error| Rc::new(Err(error.to_string())))),
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn failure(path: &Path, cause: &str) -> Condition {
    Condition::Failed(text::printable(&[path.as_os_str().as_bytes(), b": ", cause.as_bytes()].concat()))
}
