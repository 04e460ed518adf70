//! Finds libnvidia-ml.so.1, on this system or inside a mounted host.

use crate::backend::LibrarySearch;
use crate::backend::interface::{Absence, Unavailable};
use crate::support::{host_path::resolve_inside, problem::Problem};
use std::env::{self, consts::ARCH};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

const LIBRARY: &str = "libnvidia-ml.so.1";
/// The GPU Operator's driver container, which holds a whole system of its own.
pub const OPERATOR_ROOT: &str = "run/nvidia/driver";

impl LibrarySearch {
    /// An absolute path with no symbolic links in it.
    pub fn find(&self) -> Result<PathBuf, Unavailable> {
        let host_root = self.host_root.as_deref().map(|root| {
            let cause = |error| format!("cannot use --host-path={}: {error}", root.display());
            let problem = |error| Problem::new(cause(error), "mount the host's /usr and /dev under it");
            root.canonicalize().map_err(|error| Unavailable::misconfigured(problem(error)))
        });
        if let Some(exact) = &self.exact {
            let inside_host = self.host_root.as_ref().and_then(|root| exact.strip_prefix(root).ok());
            let resolved = match host_root.zip(inside_host) {
                Some((root, inside)) => resolve_inside(&root?, inside),
                None => exact.canonicalize(),
            };
            let cause = |error| format!("cannot use --nvml-library-path={}: {error}", exact.display());
            let problem = |error| Problem::new(cause(error), "correct it, or leave it out to search");
            return resolved.map_err(|error| Unavailable::misconfigured(problem(error)));
        }
        let mut tried = Vec::new();
        for root in host_root.transpose()?.into_iter().chain(["/".into()]) {
            for (root, directory) in places(&root) {
                let resolved = resolve_inside(&root, &directory.join(LIBRARY));
                if let Some(path) = resolved.ok().filter(|path| is_candidate(path)) {
                    return Ok(path);
                }
                let place = root.join(directory.strip_prefix("/").unwrap_or(&directory)).display().to_string();
                if !tried.contains(&place) {
                    tried.push(place);
                }
            }
        }
        let problem = Problem::new(
            format!("{LIBRARY} not found (tried {})", tried.join(", ")),
            "install the NVIDIA driver, or set --nvml-library-path or --host-path",
        );
        let absence = if self.host_root.is_none() { Absence::NotInstalled } else { Absence::NotWorking };
        Err(Unavailable { problem, absence })
    }
}

/// Directories to try, each with the root that its links resolve in.
fn places(root: &Path) -> Vec<(PathBuf, PathBuf)> {
    let debian = format!("/usr/lib/{ARCH}-linux-gnu");
    let distributions =
        [&debian, &format!("{debian}/nvidia/current"), "/usr/lib64", "/usr/lib", &debian[4..], "/lib64", "/lib"];
    let platforms = [
        "/usr/local/nvidia/lib64",           // GKE, inside a pod
        "/home/kubernetes/bin/nvidia/lib64", // GKE with Container-Optimized OS
        "/opt/nvidia/lib64",                 // GKE with Ubuntu
        "/usr/lib/wsl/lib",                  // WSL2
        "/run/opengl-driver/lib",            // NixOS
        "/usr/local/glibc/lib",              // Talos, and the next two
        "/usr/local/glibc/usr/lib",
        "/usr/local/lib",
        "/usr/lib/nvidia", // Bottlerocket, and the next one
        "/usr/lib/nvidia/tesla",
    ];
    // Where the dynamic loader would look first. These are only read, never set.
    let from_environment = env::var_os("LD_LIBRARY_PATH").filter(|_| root == Path::new("/")).unwrap_or_default();
    let directories = env::split_paths(&from_environment)
        .filter(|directory| directory.is_absolute())
        .chain(distributions.iter().chain(&platforms).map(PathBuf::from))
        .chain(configured_directories(root));
    let mut places: Vec<_> = directories.map(|directory| (root.to_owned(), directory)).collect();
    let operator = resolve_inside(root, Path::new(OPERATOR_ROOT));
    let (operator, layouts) = match operator {
        Ok(operator) => (operator, &distributions[..]),
        Err(_) => (root.join(OPERATOR_ROOT), &distributions[..1]),
    };
    places.extend(layouts.iter().map(|directory| (operator.clone(), directory.into())));
    places
}

fn configured_directories(root: &Path) -> Vec<PathBuf> {
    let listing = resolve_inside(root, Path::new("etc/ld.so.conf.d")).and_then(fs::read_dir);
    let mut names: Vec<_> = listing.into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    names.sort_unstable();
    let read = |name| resolve_inside(root, &Path::new("etc/ld.so.conf.d").join(name)).and_then(fs::read_to_string).ok();
    let text = names.into_iter().filter_map(read).collect::<Vec<_>>().join("\n");
    text.lines().map(str::trim).filter(|line| line.starts_with('/')).map(PathBuf::from).collect()
}

/// CUDA's link-time stub has the real name, and so has the 32-bit library in /usr/lib on Fedora.
fn is_candidate(path: &Path) -> bool {
    let mut start = [0; 5];
    let is_32_bit =
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"\x7fELF\x01";
    path.is_file() && !is_32_bit && !path.parent().is_some_and(|directory| directory.ends_with("stubs"))
}
