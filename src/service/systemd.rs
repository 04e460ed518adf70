//! The conversation with systemd: readiness, status, the watchdog and the file descriptor store.

use crate::maps::{MapSet, RawMap};
use crate::model::{Condition, DaemonState, Origin};
use crate::poll::Poller;
use crate::schema::spec;
use crate::support::{clock, problem::Problem, sys, text};
use nix::sys::socket::{ControlMessage, MsgFlags, UnixAddr, sendmsg};
use sd_notify::NotifyState;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::{ffi::OsStrExt, net::UnixDatagram};
use std::sync::Arc;
use std::time::Duration;

/// Sends what `sd_notify::notify` would. That function cannot reach an abstract socket, which is what container managers
/// pass.
#[derive(Clone)]
pub struct Notifier(Option<Arc<(UnixDatagram, UnixAddr)>>);

impl Notifier {
    fn from_environment() -> Self {
        let connect = || {
            let address = match std::env::var_os("NOTIFY_SOCKET")?.as_bytes() {
                [b'@', name @ ..] => UnixAddr::new_abstract(name),
                path => UnixAddr::new(path),
            };
            let socket = UnixDatagram::unbound().ok()?;
            socket.set_write_timeout(Some(Duration::from_millis(500))).ok()?;
            Some(Arc::new((socket, address.ok()?)))
        };
        Self(connect())
    }

    pub fn send(&self, states: &[NotifyState<'_>], fd: Option<BorrowedFd<'_>>) {
        let Some((socket, address)) = self.0.as_deref() else { return };
        let message: String = states.iter().map(|state| format!("{state}\n")).collect();
        let fds = fd.map(|fd| [fd.as_raw_fd()]);
        let rights = fds.as_ref().map(|fds| ControlMessage::ScmRights(fds));
        let text = [IoSlice::new(message.as_bytes())];
        let sent = sendmsg(socket.as_raw_fd(), &text, rights.as_slice(), MsgFlags::MSG_NOSIGNAL, Some(address));
        if let Err(error) = sent {
            log::debug!("cannot notify systemd: {error}");
        }
    }
}

pub struct Systemd {
    notifier: Notifier,
    ping_period_ns: Option<u64>,
    ping_due_ns: u64,
    /// The names under which maps are in the store.
    stored: Vec<String>,
    reported: Option<(Summary, Option<Problem>)>,
}

/// The state, and how many GPUs are readable out of how many.
type Summary = (DaemonState, usize, u32);

impl Systemd {
    /// Also returns the maps that systemd kept for us over a restart.
    pub fn connect() -> (Self, MapSet) {
        let mut passed: Vec<_> = sys::take_passed_fds()
            .into_iter()
            .filter_map(|(name, fd)| Some((name, RawMap::from_fd(fd).ok()?)))
            .collect();
        passed.sort_by_key(|(_, map)| map.id());
        let (mut maps, mut stored) = (MapSet::default(), Vec::new());
        for (name, map) in passed {
            if let Some(spec) =
                spec::ALL.iter().find(|spec| spec.shape == map.shape() && name == store_name(spec.name, &map))
            {
                maps.insert(spec, map);
                stored.push(name);
            }
        }
        let ping_period_ns = sd_notify::watchdog_enabled().and_then(|timeout| (timeout / 3).as_nanos().try_into().ok());
        (Self { notifier: Notifier::from_environment(), ping_period_ns, ping_due_ns: 0, stored, reported: None }, maps)
    }

    pub fn notifier(&self) -> Notifier {
        self.notifier.clone()
    }

    /// Pings now if waiting until `wake_ns` would be too late. Returns when to wake at the latest.
    pub fn feed_watchdog(&mut self, wake_ns: u64) -> u64 {
        let Some(period_ns) = self.ping_period_ns else { return wake_ns };
        let now_ns = clock::boot_ns();
        if self.ping_due_ns <= wake_ns.max(now_ns) {
            self.notifier.send(&[NotifyState::Watchdog], None);
            self.ping_due_ns = now_ns.saturating_add(period_ns);
        }
        wake_ns.min(self.ping_due_ns)
    }

    /// Sends the status line when it changes, and readiness with the first.
    pub fn report(&mut self, poller: &Poller) {
        let snapshot = poller.snapshot();
        let readable = snapshot.gpus.iter().filter(|device| device.condition == Condition::Readable).count();
        let summary = (poller.state(), readable, snapshot.gpu_count);
        if self.reported.as_ref().is_some_and(|(old, problem)| *old == summary && problem.as_ref() == poller.problem())
        {
            return;
        }
        let gpus = text::counted(snapshot.gpu_count as usize, "GPU", "GPUs");
        let status = match (poller.state(), poller.problem()) {
            (DaemonState::Publishing, _) if poller.origin() == Origin::Mock => {
                format!("Publishing MOCK data for {gpus}")
            }
            (DaemonState::Publishing, _) => {
                format!("Publishing {readable} of {gpus}, driver {}", snapshot.driver_version)
            }
            (DaemonState::Releasing, _) => "Releasing the GPUs; the driver has not let go yet".into(),
            (DaemonState::Released, _) => "Released the GPUs; SIGUSR2 resumes".into(),
            (DaemonState::Waiting | DaemonState::Recovering | DaemonState::Stopped, problem) => {
                format!(
                    "Waiting for a GPU: {}",
                    problem.map_or("the driver is slow to answer", |problem| &problem.cause)
                )
            }
        };
        // The list of places tried belongs in the journal.
        let status = status.split(" (tried ").next().unwrap_or_default();
        let status: String = text::printable(status.as_bytes()).chars().take(300).collect();
        let states = [NotifyState::Ready, NotifyState::Status(&status)];
        self.notifier.send(&states[usize::from(self.reported.is_some())..], None);
        self.reported = Some((summary, poller.problem().cloned()));
    }

    /// Makes the store hold exactly these maps, so that the next start gets them even though their pins are removed.
    pub fn store(&mut self, maps: &MapSet) {
        let wanted: Vec<_> = maps.iter().map(|(name, map)| (store_name(name, map), map)).collect();
        for name in self.stored.iter().filter(|name| !wanted.iter().any(|(kept, _)| kept == *name)) {
            self.notifier
                .send(&[NotifyState::Custom("FDSTOREREMOVE=1"), NotifyState::Custom(&format!("FDNAME={name}"))], None);
        }
        for (name, map) in wanted.iter().filter(|(name, _)| !self.stored.contains(name)) {
            // A map cannot be polled, and without FDPOLL=0 systemd drops it silently.
            let name = format!("FDNAME={name}");
            self.notifier.send(&["FDSTORE=1", "FDPOLL=0", &name].map(NotifyState::Custom), Some(map.as_fd()));
        }
        self.stored = wanted.into_iter().map(|(name, _)| name).collect();
    }
}

/// Later releases must understand this, to take over the maps at an upgrade.
fn store_name(name: &str, map: &RawMap) -> String {
    format!("{name}.{}", map.id())
}
