use super::script::Act::{Queue, Run, Throttle, Wait, WaitFor, Yield};
use super::script::{READ, RECEIVE, SLEEP, SYNC, Script, Step, first_line, shares};
use crate::output::text;
use crate::report::Report;
use crate::trace::process::Descriptor;
use crate::trace::record::{BY_KERNEL_THREAD, BY_NETWORK, BY_TIMER};

const TRAINER: u32 = 10;
const LOADER: u32 = 20;

fn alone(busy_pct: u8, steps: &[Step]) -> Report {
    Script::lasting(12_000).rank(TRAINER, None, 0, busy_pct).main(TRAINER, steps).report()
}

fn with_loader(length_ms: u64, busy_pct: u8) -> Script {
    let mut script = Script::lasting(length_ms);
    script.rank(TRAINER, None, 0, busy_pct).child(LOADER, TRAINER);
    script
}

#[test]
fn each_cause_is_found_in_a_loader_at_any_idle_share() {
    let unknown = Wait(libc::SYS_futex, BY_KERNEL_THREAD);
    let acts = [(Run, "cpu"), (Queue, "run-queue"), (Throttle, "cpu-quota"), (READ, "disk"), (RECEIVE, "network")];
    for (act, cause) in acts.into_iter().chain([(SLEEP, "sleep"), (unknown, "other")]) {
        for (idle_ms, kernel) in (10..=90).step_by(10).flat_map(|idle_ms| [(idle_ms, Run), (idle_ms, SLEEP)]) {
            let report = with_loader(10_000, 100 - idle_ms as u8)
                .main(TRAINER, &[(WaitFor(LOADER), idle_ms, "next"), (kernel, 100 - idle_ms, "step")])
                .main(LOADER, &[(act, idle_ms, "transform"), (WaitFor(TRAINER), 100 - idle_ms, "get")])
                .report();
            assert_eq!(
                (shares(&report), first_line(&report)),
                (vec![(cause, 100)], (LOADER, "transform")),
                "{idle_ms}"
            );
            assert_eq!(report.causes[0].advice.is_empty(), cause == "other");
            assert_eq!(report.causes[0].cpu_holders.iter().flatten().count(), usize::from(cause == "run-queue"));
        }
    }
}

#[test]
fn a_well_fed_gpu_gets_no_cause() {
    let report = alone(91, &[(READ, 9, "load"), (Run, 91, "step")]);
    assert_eq!(text::render(&report), "job 7: GPU 0 was idle for 9% of 12.0 s\n  There is no stall to explain.\n");
}

#[test]
fn a_fetch_under_a_kernel_is_never_the_only_cause() {
    for (cpu_ms, has_python) in (30..=200).step_by(10).map(|cpu_ms| (cpu_ms, true)).chain([(30, false), (50, false)]) {
        let [fetch, wait, work] = ["fetch", "wait", "augment"].map(|name| if has_python { name } else { "" });
        let busy_pct = (100 * 100 / (100 + cpu_ms)) as u8;
        let report = alone(busy_pct, &[(RECEIVE, 60, fetch), (Run, 40, wait), (Run, cpu_ms, work)]);
        let text = text::render(&report);
        let candidates = report.causes.iter().filter(|cause| cause.candidate && cause.advice.is_empty()).count();
        assert!(candidates == 2 && text.contains("cannot tell which"), "{text}");
    }
}

#[test]
fn a_known_wait_for_the_gpu_is_no_candidate() {
    let report = alone(67, &[(RECEIVE, 90, "fetch"), (Run, 60, "synchronize")]);
    assert_eq!((shares(&report), report.causes[0].candidate), (vec![("network", 100)], false));
}

#[test]
fn a_thread_that_holds_the_gil_is_named_before_the_feeder() {
    for kernel in [Run, SLEEP] {
        let mut script = Script::lasting(10_000);
        script.trace.stacks.names.insert(11, "logger".into());
        let timeout = (Wait(libc::SYS_futex, BY_TIMER), 5, "launch");
        let report = (script.rank(TRAINER, None, 0, 70))
            .main(TRAINER, &[timeout, timeout, (WaitFor(11), 20, "launch"), (kernel, 70, "step")])
            .thread(TRAINER, 11, 0..10_000, &[(Run, 30, "format"), (SLEEP, 70, "run")])
            .report();
        assert_eq!((shares(&report), first_line(&report)), (vec![("cpu", 100)], (TRAINER, "format")));
        assert_eq!(report.causes[0].threads.iter().map(|it| &*it.thread.name).collect::<Vec<_>>(), ["logger"]);
        assert!(report.causes[0].advice.contains("GIL"));
    }
}

#[test]
fn a_job_without_loaders_gets_its_own_line_and_advice_that_fits() {
    for (act, cause, advice) in [(SYNC, "disk", "write less"), (READ, "disk", "read ahead"), (Run, "cpu", "that line")]
    {
        for (idle_ms, kernel) in [20, 40, 60, 80].into_iter().flat_map(|idle_ms| [(idle_ms, Run), (idle_ms, SLEEP)]) {
            let report = alone(100 - idle_ms as u8, &[(act, idle_ms, "stall"), (kernel, 100 - idle_ms, "step")]);
            assert_eq!((shares(&report), first_line(&report)), (vec![(cause, 100)], (TRAINER, "stall")), "{idle_ms}");
            assert!(report.causes[0].advice.contains(advice) && report.causes[0].stacks.len() == 1);
        }
    }
}

#[test]
fn at_half_idle_only_the_readings_can_tell_two_lines_apart() {
    let steps = [(Run, 1000, "collect"), (Run, 1000, "step")];
    let steady = alone(50, &steps);
    assert!(steady.causes[0].stacks.len() == 2 && text::render(&steady).contains("cannot tell which"));

    let busy_pct = |time_ms| if (time_ms + 1800) % 2000 < 1000 { 0 } else { 100 };
    let report =
        Script::lasting(12_000).rank_during(TRAINER, None, 0, 0..12_000, busy_pct).main(TRAINER, &steps).report();
    assert_eq!((first_line(&report).1, report.causes[0].stacks.len()), ("collect", 1));
}

#[test]
fn a_server_without_requests_has_no_work() {
    for step in [(SLEEP, 10, "poll"), (Yield, 5, "poll"), (Yield, 5, "")] {
        assert_eq!(shares(&alone(0, &[step])), [("no-work", 100)]);
    }
    for descriptor in [Descriptor::Listener, Descriptor::LocalSocket] {
        let call = Some((libc::SYS_epoll_pwait, &[descriptor][..]));
        let report = Script::lasting(5000).rank(TRAINER, None, 0, 0).stuck(TRAINER, 0, call, "select").report();
        assert_eq!(shares(&report), [("no-work", 100)]);
    }
    let mut script = Script::lasting(5000);
    script.rank(TRAINER, None, 0, 30).trace.processes.get_mut(&TRAINER).unwrap().open_files.has_listener = true;
    script.main(TRAINER, &[(Wait(libc::SYS_epoll_pwait, BY_NETWORK), 70, "select"), (Run, 30, "answer")]);
    assert_eq!(shares(&script.report()), [("no-work", 100)]);
}

#[test]
fn an_idle_gpu_alone_does_not_mean_no_work() {
    assert_eq!(shares(&alone(0, &[(Run, 10, "tokenize")])), [("cpu", 100)]);
    assert_eq!(shares(&alone(5, &[(SLEEP, 95, "retry"), (Run, 5, "step")])), [("sleep", 100)]);
    let call = Some((libc::SYS_recvfrom, &[Descriptor::Connection("10.0.0.7:80".parse().unwrap())][..]));
    let report = Script::lasting(5000).rank(TRAINER, None, 0, 0).stuck(TRAINER, 0, call, "fetch").report();
    assert_eq!((shares(&report), &*report.causes[0].advice), (vec![("network", 100)], ""));
    assert_eq!(report.causes[0].waits_for.as_deref(), Some("a socket to 10.0.0.7:80"));
}

#[test]
fn a_trainer_and_its_replacement_count_for_as_long_as_each_ran() {
    let report = Script::lasting(10_000)
        .rank_during(TRAINER, Some(0), 0, 0..600, |_| 0)
        .thread(TRAINER, TRAINER, 0..600, &[(SLEEP, 600, "wait")])
        .rank_during(11, Some(0), 0, 600..10_000, |_| 0)
        .thread(11, 11, 600..10_000, &[(Run, 100, "compile")])
        .report();
    assert_eq!(shares(&report), [("cpu", 94), ("sleep", 6)]);
    assert!(report.straggler.is_none() && report.ranks.iter().all(|rank| rank.rank == Some(0)));
}

#[test]
fn a_long_wait_keeps_its_cause_beside_noisy_threads() {
    let timeout = (Wait(libc::SYS_futex, BY_TIMER), 5000, "next");
    for loader_steps in [&[(RECEIVE, 12_000, "")][..], &[(RECEIVE, 1, "")]] {
        let mut script = with_loader(13_000, 8);
        script.main(TRAINER, &[timeout, timeout, (WaitFor(LOADER), 2000, "next"), (Run, 1000, "step")]);
        script.main(LOADER, loader_steps);
        for tid in 100..145 {
            script.thread(LOADER, tid, 0..13_000, &[(SLEEP, 1, "")]);
        }
        let report = script.report();
        assert!(script.trace.history.threads.values().map(|thread| thread.turns.len()).sum::<usize>() < 200_000);
        assert_eq!((shares(&report), first_line(&report)), (vec![("network", 100)], (TRAINER, "next")));
    }
}

#[test]
fn a_loader_that_never_delivers_is_followed() {
    let on_pipe = Some((libc::SYS_ppoll, &[Descriptor::Pipe(5)][..]));
    let mut script = with_loader(10_000, 0);
    script.stuck(TRAINER, 0, on_pipe, "next").main(LOADER, &[(Run, 10, "transform")]);
    script.trace.processes.get_mut(&LOADER).unwrap().open_files.pipes.insert(5);
    let report = script.report();
    assert_eq!((shares(&report), first_line(&report)), (vec![("cpu", 100)], (LOADER, "transform")));

    let on_socket = Some((libc::SYS_recvmsg, &[Descriptor::LocalSocket][..]));
    let report = with_loader(10_000, 0).stuck(TRAINER, 0, on_socket, "next").stuck(LOADER, 0, None, "get").report();
    assert_eq!((report.causes[0].threads[0].thread.pid, shares(&report)), (LOADER, vec![("other", 100)]));
    assert!(text::render(&report).contains("stopped by a signal"));
}

#[test]
fn only_the_time_that_the_job_ran_counts_and_too_little_tells_nothing() {
    let steps = [(READ, 60, "load"), (Run, 40, "step")];
    let mut script = Script::lasting(10_000);
    let report =
        script.rank_during(TRAINER, None, 0, 0..1000, |_| 40).thread(TRAINER, TRAINER, 0..1000, &steps).report();
    assert_eq!((text::headline(&report).as_str(), report.ended), ("job 7: GPU 0 was idle for 60% of 1.0 s", true));

    let report = Script::lasting(10).rank(TRAINER, None, 0, 40).main(TRAINER, &steps).report();
    assert_eq!((report.gpu_idle_pct, shares(&report)), (None, vec![]));
    assert_eq!(report.unknown_because.as_deref(), Some("10 ms is too short to tell"));
}
