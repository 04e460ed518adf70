//! Who has been given which GPU, from the files of kubelet and of batch schedulers.
//!
//! Any of this can be slow or block, so it never runs on the poll thread.

mod devices;
mod dra;
mod entry;
mod files;
mod jobs;
mod kubelet;
mod sources;
mod survey;

pub use files::ChangeDetector;

use super::cgroups::Cgroups;
use super::node_files::NodeFiles;
use crate::model::{AllocationSource, Allocations, DeviceName, Grants, NodePaths};
use crate::support::{change_log::ChangeLog, clock};
use entry::{Entry, Parsed};
use files::Files;
use sources::{Condition, Source};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use survey::Survey;

pub struct AllocationReader {
    sources: Vec<Source>,
    files: Files,
    cgroups: Cgroups,
    /// What the files said at the latest reading.
    parsed: Vec<Rc<Parsed>>,
    /// None while the files have no entry.
    survey: Option<Survey>,
    grants: Arc<Grants>,
    problem_log: ChangeLog<Option<String>>,
    /// The resources whose ids have been said to be unreadable.
    unreadable: BTreeSet<String>,
}

impl AllocationReader {
    pub fn new(paths: &NodePaths) -> Self {
        Self {
            sources: Source::all(paths),
            files: Files::new(paths.host_root.clone()),
            cgroups: Cgroups::find(),
            parsed: Vec::new(),
            survey: None,
            grants: Arc::default(),
            problem_log: ChangeLog::default(),
            unreadable: BTreeSet::new(),
        }
    }

    /// `names_changed` says that `names` are not those of the previous call.
    pub fn read(&mut self, names: &NodeFiles, names_changed: bool) -> Allocations {
        let read_at_ns = clock::boot_ns();
        let parsed: Vec<_> = self.sources.iter_mut().flat_map(|source| source.read(&mut self.files)).collect();
        self.files.forget_unused();
        let files_changed = !parsed.iter().map(Rc::as_ptr).eq(self.parsed.iter().map(Rc::as_ptr));
        self.parsed = parsed;
        let awaits_names = || self.grants.by_cgroup.values().any(|grant| grant.name.pod.is_none());
        if files_changed || self.survey.as_ref().is_some_and(Survey::is_outdated) || names_changed && awaits_names() {
            self.survey_cgroups(names);
        }

        let problem = self.survey.as_ref().and_then(|survey| survey.problem.clone());
        if self.problem_log.should_log(&problem)
            && let Some(problem) = &problem
        {
            log::warn!("allocation is unknown: the files name pods or jobs, but {problem}");
        }
        let mut allocations = Allocations { read_at_ns, grants: self.grants.clone(), ..Allocations::default() };
        for source in &self.sources {
            if source.kind == AllocationSource::JobFiles && problem.is_none() {
                allocations.damaged_job_files = source.damaged_files.clone();
            }
            match source.condition {
                _ if source.may_be_hidden(&self.files) => allocations.sources_hidden.push(source.kind),
                Condition::Absent => {}
                Condition::Read if problem.is_none() => allocations.sources_read.push(source.kind),
                _ => allocations.sources_failed.push(source.kind),
            }
        }
        allocations
    }

    /// The places that are looked at, for a person.
    pub fn places(&self) -> String {
        self.sources.iter().map(|source| source.path.display().to_string()).collect::<Vec<_>>().join(", ")
    }

    fn survey_cgroups(&mut self, names: &NodeFiles) {
        let files = || self.parsed.iter().flat_map(|parsed| parsed.iter());
        let only_monitors = |entry: &Entry| {
            entry.claimed.as_ref().is_some_and(|claimed| files().any(|file| file.monitored.contains(claimed)))
        };
        let entries: Vec<&Entry> =
            files().flat_map(|file| &file.entries).filter(|entry| !only_monitors(entry)).collect();
        self.survey = (!entries.is_empty()).then(|| Survey::run(&entries, &self.cgroups));
        let mut grants = self.survey.as_mut().map(|survey| std::mem::take(&mut survey.grants)).unwrap_or_default();
        for grant in grants.by_cgroup.values_mut() {
            grant.name.pod = names.pod(&grant.name.id).cloned();
            for device in &grant.devices {
                if let DeviceName::Unreadable(resource) = device
                    && self.unreadable.insert(resource.clone())
                {
                    log::warn!("allocation is incomplete: {} has {resource}, which may be any GPU", grant.name.label());
                }
            }
        }
        grants.registered = files().flat_map(|file| file.registered.iter().cloned()).collect();
        if grants != *self.grants {
            self.grants = Arc::new(grants);
        }
    }
}
