//! The files that batch schedulers' prologs leave. docs/workloads.md describes them.

use super::devices;
use super::entry::{Entry, Parsed};
use crate::model::{DeviceName, DevicePart, MAX_GPUS, WorkloadKind, WorkloadName, is_sluid};
use crate::support::text::{decode, printable};
use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

const KEYS: [&str; 7] = ["job", "sluid", "user", "account", "cgroup", "gpus", "version"];
/// It must fit the id of `struct gpu_workload`.
const LONGEST_JOB_ID: usize = 95;
/// The same for a user and an account.
const LONGEST_OWNER: usize = 55;

/// Editors and careful writers keep such files beside the real one.
pub fn is_temporary(name: &str) -> bool {
    name.starts_with(['.', '#']) || ["~", ".tmp", ".bak", ".swp", ".orig"].iter().any(|end| name.ends_with(end))
}

/// The project's own format: one job, in lines of `key=value`.
pub fn job_file(file_name: &str, bytes: &[u8]) -> Parsed {
    let text = decode(bytes);
    let mut values = BTreeMap::new();
    for (number, line) in meaningful_lines(&text) {
        let (key, value) = line.split_once('=').ok_or_else(|| format!("line {number} is not key=value"))?;
        let key = KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key.trim())).ok_or_else(|| {
            format!("line {number} has the key \"{:.40}\", which is none of {}", key.trim(), KEYS.join(", "))
        })?;
        let value = value.trim().trim_matches(['"', '\'', '“', '”', '‘', '’']).trim();
        if values.insert(key, value).is_some_and(|earlier| earlier != value) {
            return Err(format!("line {number} gives {key} a second value"));
        }
    }
    let value = |key| values.get(key).copied().filter(|value| !value.is_empty());
    if let Some(version) = value("version").filter(|&version| version != "1") {
        return Err(format!("its version is {version:.20}, and only 1 is known"));
    }
    let mut workload = job_name(value("job"), value("sluid"))?;
    workload.user = value("user").map(owner_name);
    workload.account = value("account").map(owner_name);
    let cgroup_path = value("cgroup").map(cgroup_path).transpose()?;
    let gpus = values.get("gpus").ok_or("it has no line gpus=, and may be half written")?;
    let entry = Entry { cgroup_path, job_file: Some(file_name.into()), ..Entry::new(workload, device_list(gpus)?) };
    Ok([entry].into_iter().collect())
}

/// jobstats and dcgm-exporter name a file after a GPU, and start each line with the number of a job that has it.
pub fn gpu_file(device: &DeviceName, bytes: &[u8]) -> Parsed {
    let entry = |(number, line): (usize, &str)| {
        let mut words = line.split_whitespace();
        let job = words.next().filter(|word| is_number(word));
        let job = job.ok_or_else(|| format!("line {number} does not start with a job's number"))?;
        // jobstats adds the user's number.
        let user = words.next().filter(|word| is_number(word)).map(owner_name);
        Ok(Entry::new(WorkloadName { user, ..WorkloadName::new(WorkloadKind::Job, job) }, vec![device.clone()]))
    };
    meaningful_lines(&decode(bytes)).map(entry).collect()
}

/// With their numbers, and without comments.
fn meaningful_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|digit| digit.is_ascii_digit())
}

/// Users can choose their account, so no name may make a file unusable.
fn owner_name(name: &str) -> String {
    let fits = |&(at, letter): &(usize, char)| at + letter.len_utf8() <= LONGEST_OWNER;
    printable(name.as_bytes()).char_indices().take_while(fits).map(|(_, letter)| letter).collect()
}

fn job_name(job: Option<&str>, sluid: Option<&str>) -> Result<WorkloadName, String> {
    match (job, sluid) {
        (None, None) => Err("it has no line job=, and may be half written".into()),
        (Some(job), _) if job.len() > LONGEST_JOB_ID => Err(format!("job is longer than {LONGEST_JOB_ID} bytes")),
        (_, Some(sluid)) if !is_sluid(sluid) => Err(format!("\"{sluid:.40}\" is no SLUID, such as s5K1KKYAYG5D00")),
        (job, Some(sluid)) => {
            Ok(WorkloadName { job_number: job.map(String::from), ..WorkloadName::new(WorkloadKind::Job, sluid) })
        }
        (Some(job), None) => Ok(WorkloadName::new(WorkloadKind::Job, job)),
    }
}

/// Spelled as in /proc/PID/cgroup, or as the directory.
fn cgroup_path(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from("/").join(text.strip_prefix("/sys/fs/cgroup/").unwrap_or(text));
    if path.parent().is_none() || path.components().any(|part| part == Component::ParentDir) {
        return Err(format!("\"{text:.80}\" is no job's cgroup, such as /batch/job42"));
    }
    Ok(path)
}

fn device_list(list: &str) -> Result<Vec<DeviceName>, String> {
    let mut devices = Vec::new();
    for word in list.split(|character: char| matches!(character, ',' | ';') || character.is_whitespace()) {
        let range = word.split_once('-').and_then(|(first, last)| Some((first.parse().ok()?, last.parse().ok()?)));
        match range {
            _ if word.is_empty() => {}
            _ if word.eq_ignore_ascii_case("unknown") => devices.push(DeviceName::Unreadable("gpus=unknown".into())),
            Some((first, last)) if first <= last && last < MAX_GPUS => {
                devices.extend((first..=last).map(|index| DeviceName::Index(index, DevicePart::Whole)));
            }
            _ => devices.push(devices::from_id_or_index(word).ok_or_else(|| {
                format!("\"{word:.60}\" in gpus is no index, range of indices, UUID, PCI address or nvidiaN")
            })?),
        }
    }
    Ok(devices)
}
