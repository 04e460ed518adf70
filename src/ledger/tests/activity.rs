//! Who is busy, who is idle, and since when.

use super::node::Node;
use crate::model::*;
use crate::support::text::Text;

#[test]
fn video_work_counts_while_the_gpu_computes_nothing() {
    for (engine, load) in [
        (Metric::Encoder, Load { encoder: 30, ..Load::default() }),
        (Metric::Decoder, Load { decoder: 30, ..Load::default() }),
    ] {
        let mut node = Node::new(1);
        node.set(Metric::SmUtil, 0);
        node.add(10, 0, None).load = Some(Load { sm: 9, memory: 9, ..load });
        for (engine_pct, expected) in [(40, (load, Activity::Busy)), (0, (Load::default(), Activity::Idle))] {
            node.set(engine, engine_pct);
            node.tick();
            assert_eq!(
                (node.ledger.processes.entries()[0].load.unwrap(), node.account(10).current.watch.activity),
                expected
            );
        }
    }
}

#[test]
fn idle_time_starts_again_after_a_gap_and_ends_with_the_readings() {
    let mut node = Node::new(2);
    node.set(Metric::SmUtil, 0);
    node.add(10, 0, Some(0));
    node.add_partition(1, 5, 1, 0);
    let idle_since = |node: &Node| {
        let partition = node.ledger.partitions.iter().next().unwrap();
        [node.gpu(0).idle_since_ns, node.account(10).current.watch.idle_since_ns, partition.idle_since_ns]
    };
    node.tick();
    let began_ns = node.now();
    node.step_after(300);
    assert_eq!(idle_since(&node), [Some(began_ns); 3]);
    node.step_after(301);
    assert_eq!(idle_since(&node), [Some(node.now()); 3]);
    node.snapshot.gpus[0].metrics[Metric::SmUtil] = None;
    node.snapshot.processes[0].load = None;
    node.snapshot.gpus[1].pace = Pace::Held;
    node.tick();
    assert_eq!(idle_since(&node), [None; 3]);
}

#[test]
fn a_process_is_not_idle_while_one_of_its_gpus_is_silent() {
    let mut node = Node::new(2);
    node.set(Metric::SmUtil, 0);
    node.snapshot.gpus[1].metrics[Metric::SmUtil] = Some(0);
    node.add(10, 0, Some(0));
    node.add(10, 1, Some(0));
    node.tick();
    assert_eq!(node.account(10).current.watch.activity, Activity::Idle);
    node.silence(1, Condition::Unknown);
    node.tick();
    assert_eq!(node.account(10).current.watch.activity, Activity::Unknown);
}

#[test]
fn the_time_of_a_sample_lasts_as_long_as_its_process() {
    let mut node = Node::new(1);
    let sampled_ns = node.now();
    node.add(10, 0, Some(40)).sampled_at_ns = Some(sampled_ns);
    node.tick();
    node.snapshot.processes[0].sampled_at_ns = None;
    node.tick();
    assert_eq!(node.ledger.processes.entries()[0].sampled_at_ns, Some(sampled_ns));

    // The driver cannot tell the next holder of the PID from the last, so even a later sample may be the last one's.
    node.snapshot.processes[0].sampled_at_ns = Some(sampled_ns + 2);
    node.owner(10).started_at_ns = Some(sampled_ns + 1);
    node.tick();
    let entry = node.ledger.processes.entries()[0];
    assert_eq!((entry.sampled_at_ns, entry.load), (None, Some(Load::default())));
}

#[test]
fn a_partition_that_reuses_an_id_has_not_been_idle_before() {
    let mut node = Node::new(1);
    node.add_partition(0, 5, 1, 0);
    node.run(1000);
    node.snapshot.partitions[0].uuid = Text::new(b"new");
    node.tick();
    assert_eq!(node.ledger.partitions.iter().next().unwrap().idle_since_ns, Some(node.now()));
}
