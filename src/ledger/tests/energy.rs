//! How a GPU's energy reaches its cgroups.

use super::node::{Node, ROOT};
use crate::model::{Metric, Pace};

/// One process, on a GPU whose counter stands at 0.
fn metered() -> Node {
    let mut node = Node::new(1);
    node.set(Metric::Energy, 0);
    node.add(10, 0, None);
    node.tick();
    node
}

#[test]
fn a_rise_is_paid_out_over_as_long_as_it_took() {
    let mut node = metered();
    node.run(900);
    node.set(Metric::Energy, 1000);
    node.run(300);
    assert_eq!(node.account(10).usage.energy_uj.unwrap_or(0), 300_000);
    node.run(5000);
    assert_eq!(node.account(10).usage.energy_uj.unwrap_or(0), 1_000_000);
}

#[test]
fn a_gap_a_jump_and_a_reset_of_the_counter_cost_nothing() {
    let mut node = metered();
    node.run(900);
    for (after_ms, counter_mj) in [(5000, 1000), (100, 1 << 40), (100, 5)] {
        node.set(Metric::Energy, counter_mj);
        node.step_after(after_ms);
        node.run(1000);
        assert_eq!(node.account(10).usage.energy_uj.unwrap_or(0), 0, "at {counter_mj} mJ");
    }
    node.set(Metric::Energy, 12);
    node.run(2000);
    assert_eq!(node.account(10).usage.energy_uj.unwrap_or(0), 7000);
}

#[test]
fn without_a_counter_power_is_split_and_without_either_there_is_no_energy() {
    let mut node = Node::new(1);
    node.add(10, 0, None);
    node.add(11, 0, None);
    node.run(1000);
    assert!(node.account(ROOT).usage.energy_uj.is_none());
    node.set(Metric::Power, 200);
    node.run(1000);
    node.step_after(5000);
    node.snapshot.gpus[0].pace = Pace::Held;
    node.run(500);
    assert_eq!([10, 11, ROOT].map(|id| node.account(id).usage.energy_uj.unwrap_or(0)), [100_000, 100_000, 200_000]);
}

#[test]
fn a_meter_of_two_gpus_is_not_charged_to_the_first_alone() {
    let mut node = Node::new(2);
    for (index, busy_pct) in [(0, 0), (1, 100)] {
        let gpu = &mut node.snapshot.gpus[index];
        (gpu.identity.shares_meter, gpu.metrics[Metric::SmUtil]) = (true, Some(busy_pct));
        node.add(10 + index as u32, index, Some(busy_pct as u8));
    }
    node.set(Metric::Power, 397_000);
    node.run(2100);
    let [idle, busy] = [10, 11].map(|id| node.account(id).usage.energy_uj.unwrap_or(0));
    assert!(idle <= busy, "{idle} {busy}");
}
