//! A gadget with its own map declarations, loaded by libbpf and run in the kernel.

use crate::support::*;
use nix::sys::signal::Signal;

const SCENARIO: &str = "driver gpus=2
    process gpu=0 pid=100 memory=1001 sm=37 mem=32 enc=13 dec=4
    process gpu=1 pid=100 memory=2002 sm=25 mem=46 enc=17 dec=8";

fn assert_gadget_reads_the_simulator(gadget: &mut Program, daemon: &Daemon) {
    eventually("fresh data", || gadget.ask("meta")[..3] == [1, 1, 2]);
    assert_eq!(gadget.ask("meta")[4], daemon.pid());
    assert_eq!(
        gadget.ask("device 1")[1..11],
        [41, 21, 81560 * MIB, 10241 * MIB, 480 * MIB, 61, 250_001, 1411, 2620, 0x24]
    );
    assert_eq!(gadget.ask("device 2"), [0; 21]);
    assert_eq!(gadget.ask("process 100")[1..], [3003, 37, 46, 0xFF, 2]);
    assert_eq!(gadget.ask("process_on 100 1")[1..], [2002, 25, 46, 17, 8, 1, 0]);
    assert_eq!(gadget.ask("process 101"), [0; 0]);
}

#[test]
fn the_daemon_starts_first() {
    let sandbox = Sandbox::new();
    let (daemon, _) = Daemon::start(&sandbox, &sandbox.simulator(SCENARIO).arguments());
    assert_gadget_reads_the_simulator(&mut Program::consumer(&sandbox, "gadget"), &daemon);
}

#[test]
fn the_gadget_starts_first_and_pins_maps_without_btf() {
    let sandbox = Sandbox::new();
    let mut gadget = Program::consumer(&sandbox, "gadget");
    assert_eq!(gadget.ask("meta"), [0; 6]);
    let (mut daemon, _) = Daemon::start(&sandbox, &sandbox.simulator(SCENARIO).arguments());
    assert_gadget_reads_the_simulator(&mut gadget, &daemon);
    assert_eq!(daemon.stop(Signal::SIGTERM), Some(0));
    eventually("the gadget noticing that the data is old", || gadget.ask("meta")[0] == 0);
}
