use super::script::Act::{Run, WaitFor};
use super::script::{READ, RECEIVE, Script, first_line, shares};
use crate::output::{metrics, text};
use crate::report::Report;

/// Rank N has PID 100 + N, and a loader with PID 200 + N that keeps its GPU idle for that percentage.
fn job(idle_pcts: &[u64]) -> Script {
    let mut script = Script::lasting(10_000);
    for (number, &idle_ms) in (0..).zip(idle_pcts) {
        let (pid, loader) = (100 + number, 200 + number);
        let reducing_ms = 80 - idle_ms;
        let reduce = (RECEIVE, reducing_ms, "/site-packages/torch/distributed/distributed_c10d.py:all_reduce");
        script.rank(pid, Some(number), number, 100 - idle_ms as u8).child(loader, pid);
        script.main(pid, &[(WaitFor(loader), idle_ms, "next"), (Run, 20, "step"), reduce]);
        script.main(loader, &[(Run, idle_ms, "slow_transform"), (WaitFor(pid), 100 - idle_ms, "get")]);
    }
    script
}

fn straggler(report: &Report) -> Option<u32> {
    report.straggler.as_ref().and_then(|rank| rank.rank)
}

#[test]
fn the_rank_that_the_others_wait_for_is_named_with_its_line() {
    for (count, idle_pct) in (2..=8).flat_map(|count| [15, 40, 63].map(|idle_pct| (count, idle_pct))) {
        let mut idle_pcts = vec![1; count];
        idle_pcts[1] = idle_pct;
        let report = job(&idle_pcts).report();
        assert_eq!((straggler(&report), shares(&report)), (Some(1), vec![("cpu", 100)]));
        assert_eq!((first_line(&report), report.ranks.len()), ((201, "slow_transform"), count));
        assert!(report.hang.is_none() && report.ranks[0].causes.is_empty());
    }
    let report = job(&[0, 0, 0, 0, 0, 63, 0, 0]).report();
    assert_eq!(
        text::render(&report).lines().take(3).collect::<Vec<_>>(),
        [
            "job 7: rank 5 (GPU 5, PID 105) holds up the other 7. Its GPU was idle for 63% of 10.0 s",
            "  cpu  100% of the idle time, in its loader workers: computing",
            "       100%  slow_transform (train.py:41)"
        ]
    );
    let metrics = metrics::render(&[&report], 0);
    assert!(metrics.contains(r#"straggler{workload="job 7",rank="5",gpu="5"} 1"#) && !metrics.contains("transform"));
}

#[test]
fn ranks_that_are_equally_slow_have_no_straggler() {
    for idle_pcts in [&[0, 0][..], &[2, 9, 1], &[30, 30, 30, 30], &[55, 60, 70, 58], &[20, 28]] {
        let report = job(idle_pcts).report();
        assert_eq!((straggler(&report), report.causes.is_empty()), (None, idle_pcts[0] < 10), "{idle_pcts:?}");
    }
}

#[test]
fn of_several_slow_ranks_the_worst_leads() {
    let report = job(&[1, 40, 1, 60]).report();
    assert_eq!((straggler(&report), &report.notes[..]), (Some(3), &["These are slow too: rank 1.".to_owned()][..]));
}

#[test]
fn a_throttled_gpu_is_named_unless_all_are() {
    for (throttled, expected) in [(&[2][..], Some(2)), (&[0, 1, 2, 3], None)] {
        let mut script = job(&[1, 1, 1, 1]);
        for (_, log) in script.trace.observations[0].gpus.units.iter_mut().filter(|it| throttled.contains(&it.0.gpu)) {
            (log.throttled_samples, log.throttle_reasons) = (80, 0x20);
        }
        let report = script.report();
        assert_eq!(
            (straggler(&report), text::headline(&report).contains("throttled for 80%")),
            (expected, expected.is_some())
        );
    }
}

#[test]
fn one_idle_gpu_of_a_process_is_not_lost_in_the_mean() {
    let mut script = Script::lasting(10_000);
    for gpu in 0..8 {
        script.rank(100, None, gpu, if gpu == 3 { 40 } else { 100 });
    }
    let report = script.main(100, &[(READ, 60, "load"), (Run, 40, "step")]).report();
    assert_eq!(shares(&report), [("disk", 100)]);
    assert!(text::render(&report).contains("GPU 3 was idle for 60%."));
}

#[test]
fn a_context_on_a_peers_gpu_and_an_inherited_number_mean_nothing() {
    let mut script = job(&[1, 60, 1]);
    script.trace.observations[0].gpus.units.values_mut().for_each(|log| log.pids.extend(100..103));
    script.trace.processes.values_mut().for_each(|process| process.rank = Some(0));
    let report = script.report();
    let rank = report.straggler.unwrap();
    assert_eq!((rank.pid, rank.rank, rank.gpus), (101, None, vec![1]));
}
