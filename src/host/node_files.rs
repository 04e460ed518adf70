//! The names of pods and containers, as kubelet spells them in the names of its logs. No file is opened.

use crate::support::text;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const POD_LOGS: &str = "var/log/pods";
const CONTAINER_LOGS: &str = "var/log/containers";

#[derive(Default)]
pub struct NodeFiles {
    /// The namespace and name, by UID.
    pods: BTreeMap<String, (String, String)>,
    /// By id.
    containers: BTreeMap<String, LoggedContainer>,
}

pub struct LoggedContainer {
    pub name: String,
    pub pod: (String, String),
}

impl NodeFiles {
    /// What cannot be listed gives no names.
    pub fn read(host_path: Option<&Path>) -> Self {
        let list = |directory: &str| -> Vec<String> {
            let entries =
                roots(host_path).filter_map(|root| fs::read_dir(root.join(directory)).ok()).flatten().flatten();
            entries.map(|entry| text::printable(entry.file_name().as_bytes())).collect()
        };
        Self::of(&list(POD_LOGS), &list(CONTAINER_LOGS))
    }

    /// All that `read` lists.
    pub fn directories(host_path: Option<&Path>) -> impl Iterator<Item = PathBuf> {
        roots(host_path).flat_map(|root| [root.join(POD_LOGS), root.join(CONTAINER_LOGS)])
    }

    /// Pods are `<namespace>_<pod>_<UID>`, and containers `<pod>_<namespace>_<container>-<ID>.log`.
    pub fn of(pods: &[String], containers: &[String]) -> Self {
        let pod = |entry: &String| {
            let [namespace, name, uid] = fields(entry)?;
            Some((uid.into(), (namespace.into(), name.into())))
        };
        let container = |entry: &String| {
            let [pod, namespace, rest] = fields(entry.strip_suffix(".log")?)?;
            let (name, id) = rest.rsplit_once('-')?;
            Some((id.into(), LoggedContainer { name: name.into(), pod: (namespace.into(), pod.into()) }))
        };
        Self {
            pods: pods.iter().filter_map(pod).collect(),
            containers: containers.iter().filter_map(container).collect(),
        }
    }

    pub fn pod(&self, uid: &str) -> Option<&(String, String)> {
        self.pods.get(uid)
    }

    /// The id may be cut short.
    pub fn container(&self, id: &str) -> Option<&LoggedContainer> {
        let (whole_id, container) = self.containers.range(id.to_owned()..).next()?;
        whole_id.starts_with(id).then_some(container)
    }
}

fn roots(host_path: Option<&Path>) -> impl Iterator<Item = &Path> {
    host_path.into_iter().chain([Path::new("/")])
}

/// Kubernetes allows no underscore in a name.
fn fields(entry: &str) -> Option<[&str; 3]> {
    entry.split('_').collect::<Vec<_>>().try_into().ok()
}
