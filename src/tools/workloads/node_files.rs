//! The names of pods and containers, as kubelet spells them in the names of its logs. No file is opened.

use crate::support::text;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Default)]
pub struct NodeFiles {
    /// The UID, with the namespace and name.
    pods: Vec<(String, (String, String))>,
    containers: Vec<LoggedContainer>,
}

pub struct LoggedContainer {
    id: String,
    pub name: String,
    pub pod: (String, String),
}

impl NodeFiles {
    /// What cannot be listed gives no names.
    pub fn read(host_path: Option<&Path>) -> Self {
        let list = |directory: &str| -> Vec<String> {
            let roots = host_path.into_iter().chain([Path::new("/")]);
            let entries = roots.filter_map(|root| fs::read_dir(root.join(directory)).ok()).flatten().flatten();
            entries.map(|entry| text::printable(entry.file_name().as_bytes())).collect()
        };
        Self::of(&list("var/log/pods"), &list("var/log/containers"))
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
            Some(LoggedContainer { id: id.into(), name: name.into(), pod: (namespace.into(), pod.into()) })
        };
        Self {
            pods: pods.iter().filter_map(pod).collect(),
            containers: containers.iter().filter_map(container).collect(),
        }
    }

    pub fn pod(&self, uid: &str) -> Option<&(String, String)> {
        self.pods.iter().find(|(known, _)| known == uid).map(|(_, names)| names)
    }

    /// The id may be cut short.
    pub fn container(&self, id: &str) -> Option<&LoggedContainer> {
        self.containers.iter().find(|container| container.id.starts_with(id))
    }
}

/// Kubernetes allows no underscore in a name.
fn fields(entry: &str) -> Option<[&str; 3]> {
    entry.split('_').collect::<Vec<_>>().try_into().ok()
}
