use super::script::Act::{Run, Wait, WaitFor};
use super::script::{READ, SLEEP, Script};
use crate::output::text;
use crate::report::Report;
use crate::trace::process::Descriptor;
use crate::trace::record::BY_TIMER;

const ON_LOCK: Option<(libc::c_long, &[Descriptor])> = Some((libc::SYS_futex, &[]));
const ON_LOCAL_SOCKET: Option<(libc::c_long, &[Descriptor])> = Some((libc::SYS_recvmsg, &[Descriptor::LocalSocket]));

/// Ranks with PIDs from 100 that spin in that function, each beside a heartbeat and a proxy thread.
fn waiting(count: u32, function: &'static str) -> Script {
    let mut script = Script::lasting(10_000);
    for pid in 100..100 + count {
        script.rank(pid, Some(pid - 100), pid - 100, 100).main(pid, &[(Run, 10, function)]);
        script.thread(pid, pid + 1000, 0..10_000, &[(SLEEP, 99, function), (Run, 1, function)]);
        script.thread(pid, pid + 2000, 0..10_000, &[(Run, 10, "")]);
    }
    script
}

fn groups(report: &Report) -> (Vec<u32>, Vec<(Vec<u32>, &str)>) {
    let hang = report.hang.as_ref().unwrap_or_else(|| panic!("{}", text::render(report)));
    (hang.suspects.clone(), hang.groups.iter().map(|group| (group.pids.clone(), &*group.waits_for)).collect())
}

#[test]
fn the_rank_that_waits_for_ever_is_the_suspect() {
    let on_socket = [Descriptor::Connection("10.0.0.7:80".parse().unwrap())];
    let waits = [
        (Some((libc::SYS_recvfrom, &on_socket[..])), "a socket to 10.0.0.7:80"),
        (ON_LOCK, "a lock"),
        (None, "SIGCONT: it is stopped"),
    ];
    for ((call, words), peers) in waits.into_iter().flat_map(|wait| [1, 3, 7].map(|peers| (wait, peers))) {
        for (own, theirs) in [("fetch", "all_reduce"), ("", "")] {
            let report = waiting(peers, theirs).rank(50, Some(9), 9, 0).stuck(50, 0, call, own).report();
            let (suspects, groups) = groups(&report);
            assert_eq!((suspects, &groups[0], groups[1].0.len()), (vec![50], &(vec![50], words), peers as usize));
            assert!(report.straggler.is_none() && report.causes.iter().all(|cause| cause.advice.is_empty()));
            assert_eq!(text::render(&report).contains("fetch (train.py:41)"), !own.is_empty());
        }
    }
}

#[test]
fn a_rank_is_followed_to_the_worker_that_is_stuck() {
    let on_socket = Some((libc::SYS_recvfrom, &[Descriptor::Socket][..]));
    for (call, words) in [(on_socket, "waits for a socket"), (ON_LOCK, "waits for a lock"), (None, "is stopped")] {
        let mut script = waiting(2, "all_reduce");
        script.rank(50, Some(9), 9, 0).stuck(50, 0, ON_LOCAL_SOCKET, "next");
        script.child(51, 50).stuck(51, 0, ON_LOCK, "/lib/python3/multiprocessing/queues.py:get");
        let report = script.child(52, 50).stuck(52, 0, call, "fetch").report();
        assert_eq!(groups(&report).1[0], (vec![50], &*format!("python (PID 52), which {words}")));
        assert!(text::render(&report).contains("python (PID 52): fetch (train.py:41)"));
    }
}

#[test]
fn ranks_in_different_collectives_are_grouped_by_stack() {
    for (peers, expected) in [(3, vec![50]), (1, vec![100, 50])] {
        let report = waiting(peers, "all_reduce").rank(50, Some(9), 9, 96).main(50, &[(Run, 10, "barrier")]).report();
        let (suspects, groups) = groups(&report);
        assert_eq!((suspects, groups.len()), (expected, 2));
    }
}

#[test]
fn if_all_are_alike_the_cause_may_be_elsewhere() {
    let report = waiting(4, "all_reduce").report();
    assert!(groups(&report).0.is_empty() && text::render(&report).contains("may be on another node"));
    let report = Script::lasting(10_000).rank(50, Some(3), 0, 100).main(50, &[(Run, 10, "all_reduce")]).report();
    assert!(groups(&report).0.is_empty());
}

#[test]
fn timeouts_and_passing_the_gil_are_no_progress() {
    let mut script = waiting(2, "all_reduce");
    script.rank(50, Some(8), 8, 0).main(50, &[(Wait(libc::SYS_ppoll, BY_TIMER), 4000, "next")]);
    script.rank(60, Some(9), 9, 100).main(60, &[(Run, 95, "all_reduce"), (WaitFor(61), 5, "all_reduce")]);
    script.thread(60, 61, 0..10_000, &[(SLEEP, 95, "beat"), (Run, 5, "beat")]);
    assert_eq!(groups(&script.report()).0, [50]);
}

#[test]
fn one_sign_of_progress_on_one_rank_rules_a_hang_out() {
    let signs: [fn(&mut Script); 6] = [
        |script| _ = script.main(50, &[(Run, 9000, "step"), (READ, 1, "step")]),
        |script| _ = script.main(50, &[(Run, 9000, "step"), (Run, 100, "optimize")]),
        |script| _ = script.child(51, 50).main(51, &[(WaitFor(50), 9000, "")]).main(50, &[(Run, 10, "step")]),
        |script| script.main(50, &[(Run, 10, "step")]).trace.history.threads.get_mut(&50).unwrap().has_done_io = true,
        |script| _ = script.child(51, 50).main(51, &[(Run, 10, "transform")]).stuck(50, 0, ON_LOCAL_SOCKET, "next"),
        |script| _ = script.rank(50, Some(9), 8, 50).main(50, &[(Run, 10, "step")]),
    ];
    for (index, sign) in signs.into_iter().enumerate() {
        let mut script = waiting(3, "step");
        sign(script.rank(50, Some(9), 9, 100));
        let report = script.report();
        assert!(report.hang.is_none() && !report.is_progress_unknown, "sign {index}");
    }
}

#[test]
fn a_long_kernel_and_an_idle_server_are_no_hang() {
    for mut script in [waiting(1, "synchronize"), waiting(4, "")] {
        let report = script.report();
        assert!(report.hang.is_none() && text::render(&report).contains("no sign of progress"));
    }
    let listening = Some((libc::SYS_epoll_pwait, &[Descriptor::Listener][..]));
    let report = waiting(3, "broadcast").rank(50, Some(9), 9, 0).stuck(50, 0, listening, "select").report();
    assert!(report.hang.is_none() && report.straggler.is_none() && report.causes[0].cause.word() == "no-work");
}
