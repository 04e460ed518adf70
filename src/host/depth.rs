//! Limits how deep a cgroup is followed. Whoever has a delegated subtree can nest cgroups without end, and each level
//! costs the poll loop time. A process below the limit counts as a process of its ancestor at the limit.

use std::fs;
use std::path::{Path, PathBuf};

/// The root is level 0. A Slurm job in a pod of a cluster that itself runs in containers is at about level 13.
const DEEPEST_LEVEL: usize = 32;
/// The kernel gives no longer path. Depending on its version, it refuses or it cuts the path to this length.
const LONGEST_PATH: usize = libc::PATH_MAX as usize - 1;
/// A name has at most 255 bytes, so down to this level every path is short enough.
const DEEPEST_SAFE_LEVEL: usize = 15;
/// About 20 ms of work.
const MOST_SEARCHED: usize = 2000;

/// The path itself, or that of the ancestor which stands for it.
pub fn within_limit(path: &[u8]) -> &[u8] {
    let level = if path.len() >= LONGEST_PATH { DEEPEST_SAFE_LEVEL } else { DEEPEST_LEVEL };
    let mut slashes = (0..path.len()).filter(|&position| path[position] == b'/');
    slashes.nth(level).map_or(path, |end| &path[..end])
}

/// For a process whose path the kernel refuses as too long: a cgroup that it is certainly in or below, relative to
/// `root`. Such a process is below a populated cgroup of the deepest safe level. Usually there is only one of those.
pub fn ancestor_of_overlong_paths(root: &Path) -> PathBuf {
    let (mut to_search, mut candidates, mut searched) = (vec![PathBuf::new()], Vec::new(), 0);
    while let Some(path) = to_search.pop() {
        let level = path.components().count();
        if level == DEEPEST_SAFE_LEVEL {
            candidates.push(path);
            continue;
        }
        let entries = fs::read_dir(root.join(&path)).into_iter().flatten().flatten();
        for child in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            searched += 1;
            if searched > MOST_SEARCHED {
                return PathBuf::new();
            }
            if may_hold_process(&child.path(), DEEPEST_SAFE_LEVEL - level) {
                to_search.push(path.join(child.file_name()));
            }
        }
    }
    candidates.into_iter().reduce(common_ancestor).unwrap_or_default()
}

/// Whether a process can be that many levels below the cgroup.
fn may_hold_process(directory: &Path, levels: usize) -> bool {
    let number = |file: &str, key: &str| {
        let text = fs::read_to_string(directory.join(file)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<usize>().ok())
    };
    number("cgroup.stat", "nr_descendants") >= Some(levels) && number("cgroup.events", "populated") == Some(1)
}

fn common_ancestor(one: PathBuf, other: PathBuf) -> PathBuf {
    one.iter().zip(&other).take_while(|(left, right)| left == right).map(|(name, _)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_cut_at_a_whole_name_and_to_a_length_that_the_kernel_takes() {
        for name_length in [1, 100, 127, 200, 255] {
            let level = format!("/{}", "x".repeat(name_length));
            for depth in [1, 15, 16, 32, 33, 2000] {
                let whole = level.repeat(depth);
                let given = &whole[..whole.len().min(LONGEST_PATH)];
                let expected = if whole.len() >= LONGEST_PATH { 15 } else { depth.min(32) };
                assert_eq!(
                    within_limit(given.as_bytes()),
                    level.repeat(expected).as_bytes(),
                    "{depth} of {name_length}"
                );
            }
        }
    }

    #[test]
    fn an_overlong_path_is_traced_to_the_deepest_cgroup_that_must_contain_it() {
        let root = tempfile::tempdir().unwrap();
        let add_chain = |pod: &str, depth: usize, populated: u8| {
            let mut directory = root.path().to_owned();
            for (level, name) in (1..=depth).zip(["pods", pod].into_iter().chain(std::iter::repeat("x"))) {
                directory.push(name);
                fs::create_dir_all(&directory).unwrap();
                let (descendants, populated) = if level == 1 { (99, 1) } else { (depth - level, populated) };
                fs::write(directory.join("cgroup.stat"), format!("nr_descendants {descendants}\n")).unwrap();
                fs::write(directory.join("cgroup.events"), format!("populated {populated}\nfrozen 0\n")).unwrap();
            }
        };
        add_chain("shallow", 15, 1);
        add_chain("empty", 20, 0);
        assert_eq!(ancestor_of_overlong_paths(root.path()), Path::new(""));
        add_chain("deep", 16, 1);
        assert_eq!(ancestor_of_overlong_paths(root.path()), Path::new(&format!("pods/deep{}", "/x".repeat(13))));
        add_chain("also-deep", 20, 1);
        assert_eq!(ancestor_of_overlong_paths(root.path()), Path::new("pods"));
    }
}
