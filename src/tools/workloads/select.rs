//! Finds the one workload that a person has named.

use super::Workload;
use crate::support::{problem::Problem, text};

const MOST_LISTED: usize = 20;

/// `wanted` is a name or an id. `@CGROUP_ID` or `@latest` after it chooses among those that share it.
pub fn find<'a, 'view>(workloads: &'a [Workload<'view>], wanted: &str) -> Result<&'a Workload<'view>, Problem> {
    let mut found = called(workloads, wanted);
    // The names of units can have an @ too, so the whole text is tried first.
    if let Some((name, choice)) = wanted.rsplit_once('@').filter(|_| found.is_empty()) {
        found = called(workloads, name);
        if choice == "latest" {
            // A cgroup that is only named like a job must not stand in for the one that the scheduler gave GPUs.
            let rank = |Workload { record, .. }: &&Workload<'_>| {
                (record.ever_allocated_mask != 0, record.first_seen_boottime_ns, record.cgroup_id)
            };
            found = found.into_iter().max_by_key(rank).into_iter().collect();
        } else {
            found.retain(|workload| choice.parse() == Ok(workload.totals.cgroup_id));
        }
    }
    let wanted = format!("{:.100}", text::printable(wanted.as_bytes()));
    match found[..] {
        [only] => Ok(only),
        [] if workloads.is_empty() => Err(Problem::new(
            format!("no workload is called {wanted}"),
            "none has been allocated or held a GPU here, or it ended over an hour ago",
        )),
        [] => {
            let mut nearest: Vec<_> = workloads.iter().collect();
            nearest.sort_by_cached_key(|workload| strsim::levenshtein(&workload.identity.name(), &wanted));
            Err(Problem::new(format!("no workload is called {wanted}"), format!("choose one of {}", names(&nearest))))
        }
        _ => Err(Problem::new(
            format!("{} workloads are called {wanted}", found.len()),
            format!("choose one of {}, or write {wanted}@latest", names(&found)),
        )),
    }
}

fn called<'a, 'view>(workloads: &'a [Workload<'view>], name: &str) -> Vec<&'a Workload<'view>> {
    let is_its_name = |workload: &&Workload<'_>| {
        let identity = &workload.identity;
        [identity.name(), identity.label(), identity.id.clone()]
            .iter()
            .chain(&identity.job_number)
            .any(|own| own == name)
    };
    let lacks_namespace = |workload: &&Workload<'_>| workload.identity.pod.as_ref().is_some_and(|(_, pod)| pod == name);
    let exact: Vec<_> = workloads.iter().filter(is_its_name).collect();
    if exact.is_empty() { workloads.iter().filter(lacks_namespace).collect() } else { exact }
}

fn names(workloads: &[&Workload<'_>]) -> String {
    let listed: Vec<_> = workloads.iter().take(MOST_LISTED).map(|workload| workload.unique_name()).collect();
    match workloads.len() - listed.len() {
        0 => listed.join(", "),
        rest => format!("{} and {rest} more that --workloads lists", listed.join(", ")),
    }
}
