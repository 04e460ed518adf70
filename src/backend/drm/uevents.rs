//! Hears of resets and wedged cards from the kernel.

use crate::model::PciAddress;
use nix::sys::socket::{AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, recv, socket};
use std::os::fd::{AsRawFd, OwnedFd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorEvent {
    /// i915 says this as a reset begins.
    Resetting,
    Recovered,
    Wedged,
}

/// Only the kernel, and processes with CAP_NET_ADMIN, can send to this socket.
pub struct Uevents(OwnedFd);

impl Uevents {
    pub fn listen() -> nix::Result<Self> {
        const FROM_THE_KERNEL: u32 = 1;
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkKObjectUEvent)?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, FROM_THE_KERNEL))?;
        Ok(Self(socket))
    }

    /// Passes over other devices' events, but not over so many that a storm of them could make a tick late.
    pub fn next_error(&self) -> Option<(PciAddress, ErrorEvent)> {
        let mut buffer = [0; 4096];
        for _ in 0..256 {
            let length = recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::empty()).ok()?;
            if let Some(error_event) = parse(&buffer[..length]) {
                return Some(error_event);
            }
        }
        None
    }
}

fn parse(message: &[u8]) -> Option<(PciAddress, ErrorEvent)> {
    let value = |key: &[u8]| message.split(|&byte| byte == 0).find_map(|pair| pair.strip_prefix(key));
    let error_event = match (value(b"WEDGED="), value(b"RESET=")) {
        (Some(b"none"), _) => ErrorEvent::Recovered,
        (Some(_), _) => ErrorEvent::Wedged,
        (None, Some(b"1")) => ErrorEvent::Resetting,
        _ => return None,
    };
    value(b"SUBSYSTEM=").filter(|&subsystem| subsystem == b"drm")?;
    // The path ends in ADDRESS/drm/cardN.
    let address = value(b"DEVPATH=")?.rsplit(|&byte| byte == b'/').nth(2)?;
    Some((PciAddress::parse(address)?, error_event))
}
