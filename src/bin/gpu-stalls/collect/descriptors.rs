//! Tells what a process's descriptors are, and which of them a thread waits on.

use super::processes::{numbered_entries, read_memory};
use crate::trace::process::{Descriptor, OpenFiles};
use crate::trace::wait::Call;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

const MOST_DESCRIPTORS: usize = 1024;
const TCP_LISTEN: &str = "0A";
const UNIX_LISTEN: &str = "00010000";

/// The sockets of one network namespace, by inode.
#[derive(Default)]
pub struct Sockets(HashMap<u64, Descriptor>);

impl Sockets {
    pub fn seen_by(pid: u32) -> Self {
        let lines = |table: &str| {
            let file = File::open(format!("/proc/{pid}/net/{table}")).into_iter();
            // A local socket's name can be any bytes.
            let lines = file.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
            lines.map(|line| String::from_utf8_lossy(&line).into_owned())
        };
        let network =
            ["tcp", "tcp6", "udp", "udp6"].into_iter().flat_map(lines).filter_map(|line| network_socket(&line));
        Self(lines("unix").filter_map(|line| local_socket(&line)).chain(network).collect())
    }

    fn describe(&self, pid: u32, descriptor: u64) -> Descriptor {
        let Ok(link) = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")) else { return Descriptor::Other };
        let inode = |kind: &str| link.to_str()?.strip_prefix(kind)?.strip_suffix(']')?.parse::<u64>().ok();
        match (inode("pipe:["), inode("socket:[")) {
            (Some(pipe), _) => Descriptor::Pipe(pipe),
            (_, Some(socket)) => self.0.get(&socket).cloned().unwrap_or(Descriptor::Socket),
            _ if link.is_absolute() && !link.starts_with("/dev") => Descriptor::File,
            _ => Descriptor::Other,
        }
    }

    pub fn open_files(&self, pid: u32) -> OpenFiles {
        let mut files = OpenFiles::default();
        for descriptor in numbered_entries(&format!("/proc/{pid}/fd")).into_iter().take(MOST_DESCRIPTORS) {
            match self.describe(pid, descriptor.into()) {
                Descriptor::Pipe(inode) => drop(files.pipes.insert(inode)),
                Descriptor::Listener => files.has_listener = true,
                _ => {}
            }
        }
        files
    }

    /// The most telling first. `arguments` are the call's first two.
    pub fn awaited(&self, pid: u32, call: Call, arguments: [u64; 2]) -> Vec<Descriptor> {
        let numbers = match call {
            Call::Read | Call::Write | Call::Accept => Some(vec![arguments[0]]),
            Call::Poll => polled(pid, arguments[0], arguments[1]),
            Call::Select => selected(pid, arguments[1], arguments[0]),
            Call::Epoll => in_epoll(pid, arguments[0]),
            _ => None,
        };
        let mut found: Vec<_> = numbers.into_iter().flatten().map(|number| self.describe(pid, number)).collect();
        found.sort();
        found.dedup();
        found
    }
}

fn polled(pid: u32, address: u64, count: u64) -> Option<Vec<u64>> {
    let entry_bytes = size_of::<libc::pollfd>();
    let entries = read_memory(pid, address, count.min(MOST_DESCRIPTORS as u64) as usize * entry_bytes)?;
    let numbers = entries.chunks(entry_bytes).filter_map(|entry| entry.first_chunk().copied().map(u32::from_ne_bytes));
    Some(numbers.map(u64::from).collect())
}

fn selected(pid: u32, address: u64, count: u64) -> Option<Vec<u64>> {
    let count = count.min(MOST_DESCRIPTORS as u64);
    let bits = read_memory(pid, address, count.div_ceil(8) as usize)?;
    Some((0..count).filter(|number| bits[*number as usize / 8] >> (number % 8) & 1 == 1).collect())
}

fn in_epoll(pid: u32, descriptor: u64) -> Option<Vec<u64>> {
    let about = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
    let numbers = about.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok());
    Some(numbers.take(MOST_DESCRIPTORS).collect())
}

fn network_socket(line: &str) -> Option<(u64, Descriptor)> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let kind = match address(fields.get(2)?)? {
        _ if *fields.get(3)? == TCP_LISTEN => Descriptor::Listener,
        peer if peer.port() == 0 => Descriptor::Socket,
        peer => Descriptor::Connection(peer),
    };
    Some((fields.get(9)?.parse().ok()?, kind))
}

fn local_socket(line: &str) -> Option<(u64, Descriptor)> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let kind = if *fields.get(3)? == UNIX_LISTEN { Descriptor::Listener } else { Descriptor::LocalSocket };
    Some((fields.get(6)?.parse().ok()?, kind))
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |start: usize| u32::from_str_radix(host.get(start..start + 8)?, 16).ok().map(u32::to_ne_bytes);
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[test]
fn a_connection_is_told_from_a_listener_and_a_local_socket() {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = listener.local_addr().unwrap();
    let (connection, local) = (TcpStream::connect(peer).unwrap(), std::os::unix::net::UnixStream::pair().unwrap());
    let sockets = Sockets::seen_by(std::process::id());
    assert_eq!(
        [listener.as_raw_fd(), connection.as_raw_fd(), local.0.as_raw_fd()]
            .map(|number| sockets.describe(std::process::id(), number as u64)),
        [Descriptor::Listener, Descriptor::Connection(peer), Descriptor::LocalSocket]
    );
    assert_eq!(address("0000000000000000FFFF00000700000A:1F90"), "10.0.0.7:8080".parse().ok());
    assert_eq!(address("B80D0120000000000000000001000000:0050"), "[2001:db8::1]:80".parse().ok());
}
