//! The real daemon on simulated clocks (tests/programs/shim.c). It runs only when told to and stands still in between,
//! so tests of timing rules are exact, and an hour takes seconds.

use super::{Daemon, Finished, MS, Maps, SECOND, Sandbox, Simulator, boot_ns, built, run, words::Words};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::Signal;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::process::Command;
use std::time::Duration;

// The words of `struct control`.
const NOW: u64 = 0;
const WALL_OFFSET: u64 = 1;
const RUN_UNTIL: u64 = 2;
const REPORT_WRITES: u64 = 3;
const WAKE_UPS: u64 = 4;

pub struct Rig {
    pub daemon: Daemon,
    pub maps: Maps,
    pub driver: Simulator,
    pub sandbox: Sandbox,
    arguments: Vec<OsString>,
    control: Words,
    channel: UnixStream,
}

impl Sandbox {
    /// The flag for a state folder in the sandbox.
    pub fn state_dir(&self) -> String {
        format!("--state-dir={}", self.path("state").display())
    }
}

pub struct Leftovers {
    pub driver: Simulator,
    pub sandbox: Sandbox,
    arguments: Vec<OsString>,
    now_ns: u64,
}

impl Leftovers {
    /// Starts the next daemon on the same maps and with the same arguments, that much later.
    pub fn restart(self, after_ms: u64, scenario: &str) -> Rig {
        self.driver.set(scenario);
        self.spawn(after_ms, false).until_paused()
    }

    /// Removes the pins, as a stop of the unit does.
    pub fn without_pins(self) -> Self {
        self.sandbox.pinned().iter().for_each(|name| std::fs::remove_file(self.sandbox.pins.join(name)).unwrap());
        self
    }

    /// The next daemon finds no pins, another boot id and an empty kernel log.
    pub fn rebooted(self) -> Self {
        let name = format!("boot-{}", boot_ns());
        self.booted_as(&name)
    }

    pub fn booted_as(self, name: &str) -> Self {
        self.sandbox.write(name, name);
        let (boot_id, none) = ("/proc/sys/kernel/random/boot_id", None::<&str>);
        mount(Some(&self.sandbox.path(name)), boot_id, none, MsFlags::MS_BIND, none).unwrap();
        self.sandbox.write("kmsg", "");
        self.without_pins()
    }

    pub fn with_argument(mut self, argument: &str) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Starts a daemon, and kills it after that many writes to the maps.
    pub fn crash_at_start(self, after_ms: u64, writes: usize) -> Self {
        let rig = self.spawn(after_ms, true);
        for _ in 1..writes {
            if rig.next_event() != b'W' {
                return rig.end(Signal::SIGKILL);
            }
            (&rig.channel).write_all(b".").unwrap();
        }
        rig.next_event();
        rig.end(Signal::SIGKILL)
    }

    fn spawn(self, after_ms: u64, reports_writes: bool) -> Rig {
        Rig::spawn(self.now_ns + after_ms * MS, reports_writes, self.sandbox, self.driver, |command, _, _| {
            _ = command.args(self.arguments).arg("--keep-pins")
        })
    }
}

impl Rig {
    /// Returns just after the first snapshot, halfway to the second.
    pub fn start(scenario: &str) -> Self {
        Self::start_with(scenario, |_, _, _| {})
    }

    pub fn start_with_arguments(scenario: &str, arguments: &str) -> Self {
        Self::start_with(scenario, |command, _, _| _ = command.args(arguments.split(' ')))
    }

    pub fn start_with(scenario: &str, prepare: impl FnOnce(&mut Command, &Simulator, &Sandbox)) -> Self {
        let sandbox = Sandbox::new();
        let driver = sandbox.simulator(scenario);
        // Later than any real process starts, so that real start times make sense.
        Self::spawn((boot_ns() / SECOND + 86_400) * SECOND, false, sandbox, driver, prepare).until_paused()
    }

    fn spawn(
        start_ns: u64,
        reports_writes: bool,
        sandbox: Sandbox,
        driver: Simulator,
        prepare: impl FnOnce(&mut Command, &Simulator, &Sandbox),
    ) -> Self {
        let _ = std::fs::remove_file(sandbox.path("control"));
        let control = Words::create(&sandbox.path("control"));
        control.set(NOW, start_ns);
        control.set(REPORT_WRITES, reports_writes.into());
        control.set(RUN_UNTIL, start_ns + 50 * MS);
        control.set(WALL_OFFSET, 1_800_000_000 * SECOND + 13 * MS);
        let (channel, theirs) = UnixStream::pair().unwrap();
        channel.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut command = sandbox.bridge(&driver.arguments());
        command
            .env("LD_PRELOAD", built("shim.so"))
            .env("SHIM_FILE", sandbox.path("control"))
            .stdin(OwnedFd::from(theirs));
        prepare(&mut command, &driver, &sandbox);
        let daemon = Daemon::spawn(&mut command);
        let arguments = command.get_args().map(OsString::from).collect();
        drop(command);
        Self { daemon, maps: Maps::open(&sandbox.pins), driver, sandbox, arguments, control, channel }
    }

    fn until_paused(mut self) -> Self {
        assert_eq!(self.next_event(), b'P');
        self.reopen_maps();
        self
    }

    /// Runs a tool on the daemon's clock.
    pub fn tool(&self, arguments: &str) -> Finished {
        let mut command = self.sandbox.bridge(arguments);
        run(command.env("LD_PRELOAD", built("shim.so")).env("SHIM_FILE", self.sandbox.path("control")))
    }

    /// Runs a tool that waits for the daemon's answer, and lets the daemon run meanwhile.
    pub fn ask(&self, arguments: &str) -> Finished {
        let mut command = self.sandbox.bridge(arguments);
        command.env("LD_PRELOAD", built("shim.so")).env("SHIM_FILE", self.sandbox.path("control"));
        command.env("SHIM_REAL_SLEEPS", "1");
        std::thread::scope(|scope| {
            let tool = scope.spawn(|| run(&mut command));
            while !tool.is_finished() {
                match self.maps.keys("gpu_request").is_empty() {
                    true => std::thread::sleep(Duration::from_millis(5)),
                    false => self.run(100),
                }
            }
            tool.join().unwrap()
        })
    }

    pub fn json(&self, arguments: &str) -> serde_json::Value {
        let finished = self.tool(&format!("{arguments} --format=json"));
        serde_json::from_str(&finished.stdout).expect(&finished.stderr)
    }

    /// Kills the daemon after that many more writes to the maps, or after a second if they do not come.
    pub fn crash_after(self, writes: usize) -> Leftovers {
        self.control.set(REPORT_WRITES, 1);
        self.control.set(RUN_UNTIL, self.control.get(RUN_UNTIL) + SECOND);
        for _ in 0..writes {
            (&self.channel).write_all(b".").unwrap();
            if self.next_event() != b'W' {
                break;
            }
        }
        self.end(Signal::SIGKILL)
    }

    /// Ends the daemon with that signal. Returns what it leaves, with the clock where it stood.
    pub fn end(mut self, signal: Signal) -> Leftovers {
        self.daemon.signal(signal);
        // Whatever it still waits for, it is let through.
        self.control.set(RUN_UNTIL, self.now() + 100 * MS);
        let _ = (&self.channel).write_all(b".");
        self.daemon.exit_code();
        Leftovers { now_ns: self.now(), driver: self.driver, sandbox: self.sandbox, arguments: self.arguments }
    }

    pub fn reopen_maps(&mut self) {
        self.maps = Maps::open(&self.sandbox.pins);
    }

    pub fn now(&self) -> u64 {
        self.control.get(NOW)
    }

    pub fn wall_offset(&self) -> u64 {
        self.control.get(WALL_OFFSET)
    }

    pub fn wall(&self) -> u64 {
        self.now() + self.wall_offset()
    }

    pub fn step_wall_clock(&self, by_ns: i64) {
        self.control.set(WALL_OFFSET, self.wall_offset().checked_add_signed(by_ns).unwrap());
    }

    pub fn wake_ups(&self) -> u64 {
        self.control.get(WAKE_UPS)
    }

    pub fn set(&self, scenario: &str) {
        self.driver.set(scenario);
    }

    pub fn run(&self, milliseconds: u64) {
        self.advance(milliseconds, None);
    }

    /// Lets time pass while the daemon stands still, as when the machine is paused.
    pub fn freeze(&self, milliseconds: u64) {
        self.control.set(RUN_UNTIL, self.control.get(RUN_UNTIL) + milliseconds * MS);
        self.control.set(NOW, self.control.get(RUN_UNTIL));
    }

    /// Calls `check` after every 100 ms, with the milliseconds that have passed.
    pub fn each_tick(&self, milliseconds: u64, mut check: impl FnMut(u64)) {
        for elapsed in (100..=milliseconds).step_by(100) {
            self.run(100);
            check(elapsed);
        }
    }

    /// Calls `check` after every single write to any map, while the daemon waits.
    pub fn each_write(&self, milliseconds: u64, mut check: impl FnMut()) {
        self.advance(milliseconds, Some(&mut check));
    }

    /// Returns once the daemon has acted on it.
    pub fn signal(&self, signal: Signal) {
        self.daemon.signal(signal);
        self.run(0);
    }

    fn advance(&self, milliseconds: u64, mut after_write: Option<&mut dyn FnMut()>) {
        self.control.set(REPORT_WRITES, after_write.is_some().into());
        self.control.set(RUN_UNTIL, self.control.get(RUN_UNTIL) + milliseconds * MS);
        loop {
            (&self.channel).write_all(b".").unwrap();
            match self.next_event() {
                b'W' => after_write.as_mut().unwrap()(),
                _ => return,
            }
        }
    }

    fn next_event(&self) -> u8 {
        let mut event = [0];
        (&self.channel).read_exact(&mut event).expect("the daemon ended or hung");
        event[0]
    }
}
