//! The files of one card, read in such a way that a sleeping GPU is never woken.

use super::cards::Card;
use super::files::{self, Directory};
use crate::backend::failure::{Failure, Next};
use crate::model::Condition;
use crate::support::text::Text;
use std::io;

pub const VANISHED: Failure = Failure {
    meaning: "the card has gone",
    next: Next::DeviceLost,
    condition: Condition::Lost,
    ..files::nonsense("/sys/class/drm")
};

/// The file was left alone. The reader turns this into absent values.
pub const ASLEEP: Failure = Failure { meaning: "the GPU sleeps", ..files::nonsense("power/runtime_status") };

#[derive(Clone, Copy)]
pub enum Place {
    Card,
    Device,
    Hwmon,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuntimeStatus {
    Active,
    Suspended,
    Resuming,
}

pub struct CardFiles {
    pub card: Card,
    /// A driver that is bound again makes a new directory, with another inode.
    pub inode: u64,
    directory: Directory,
    pub device: Directory,
    hwmon: Option<Directory>,
}

impl CardFiles {
    pub fn open(sys: &Directory, card: Card) -> io::Result<Self> {
        let directory = sys.below(&format!("class/drm/card{}", card.number))?;
        let device = directory.below("device")?;
        let inode = directory.status(".")?.stx_ino;
        let mut files = Self { card, inode, directory, device, hwmon: None };
        files.look_for_hwmon();
        Ok(files)
    }

    /// A driver can add it after the card, and can make it anew under another number.
    pub fn look_for_hwmon(&mut self) {
        let mut found = None;
        let _ = self.device.list("hwmon", &mut |name, _| found = self.device.below(&format!("hwmon/{name}")).ok());
        self.hwmon = found;
    }

    pub fn is_present(&self, sys: &Directory) -> bool {
        sys.status(&format!("class/drm/card{}", self.card.number)).is_ok_and(|status| status.stx_ino == self.inode)
    }

    fn place(&self, place: Place) -> io::Result<&Directory> {
        match place {
            Place::Card => Ok(&self.directory),
            Place::Device => Ok(&self.device),
            Place::Hwmon => self.hwmon.as_ref().ok_or(io::Error::from_raw_os_error(libc::ENOENT)),
        }
    }

    /// For a file that the kernel answers from its own memory.
    pub fn number(&self, place: Place, name: &'static str, most: u64) -> Result<u64, Failure> {
        let number = self.place(place).and_then(|directory| directory.number(name));
        let number = number.map_err(|error| files::failure(name, &error))?;
        if number <= most { Ok(number) } else { Err(files::nonsense(name)) }
    }

    pub fn text<const N: usize>(&self, place: Place, name: &'static str) -> Result<Text<N>, Failure> {
        let mut buffer = [0; 256];
        let text = self.place(place).and_then(|directory| directory.read(name, &mut buffer));
        text.map(|text| Text::new(text.trim_ascii())).map_err(|error| files::failure(name, &error))
    }

    /// For a file that the driver answers by asking the GPU.
    pub fn sensor(&self, place: Place, name: &'static str, most: u64) -> Result<u64, Failure> {
        self.require_awake()?;
        self.number(place, name, most)
    }

    /// The first of these that the card has and that is not 0.
    pub fn first_sensor(&self, names: &[&'static str], most: u64) -> Result<u64, Failure> {
        for name in names {
            match self.sensor(Place::Hwmon, name, most) {
                Ok(0) => {}
                Err(failure) if failure.is_absent() => {}
                outcome => return outcome,
            }
        }
        Err(Failure::unsupported("hwmon"))
    }

    pub fn require_awake(&self) -> Result<(), Failure> {
        if self.runtime_status() == RuntimeStatus::Active { Ok(()) } else { Err(ASLEEP) }
    }

    pub fn runtime_status(&self) -> RuntimeStatus {
        match self.device.read("power/runtime_status", &mut [0; 32]).map(<[u8]>::trim_ascii) {
            Ok(b"suspended" | b"suspending") => RuntimeStatus::Suspended,
            Ok(b"resuming") => RuntimeStatus::Resuming,
            _ => RuntimeStatus::Active,
        }
    }

    /// How long it must be left alone to fall asleep. None if it never does, or does so at once.
    pub fn autosuspend_delay_ms(&self) -> Option<u64> {
        let may_sleep = self.device.says("power/control", "auto");
        self.device.number("power/autosuspend_delay_ms").ok().filter(|&delay| may_sleep && delay > 0)
    }

    /// Only kernels with CONFIG_PM_ADVANCED_DEBUG tell.
    pub fn is_held_awake(&self) -> bool {
        self.device.number("power/runtime_usage").is_ok_and(|holders| holders > 0)
    }

    pub fn drives_a_display(&self) -> bool {
        let mut is_lit = false;
        let _ = self.directory.list(".", &mut |connector, _| {
            is_lit |= connector.starts_with("card")
                && self.directory.says(&format!("{connector}/enabled"), "enabled")
                && self.directory.says(&format!("{connector}/dpms"), "On");
        });
        is_lit
    }
}
