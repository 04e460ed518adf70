//! The file in the state folder: a first line, a CRC-32 of the rest, and the contents in MessagePack.

use super::Checkpoint;
use crate::schema::{EventRecord, take};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

const FIRST_LINE: &[u8] = b"gpu-ebpf-bridge state, format 4\n";
/// More than gpu_ledger and gpu_events hold together.
const MOST_BYTES: u64 = 16 << 20;

/// Where and when a file was written.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Boot {
    boot_id: String,
    /// A copy of the disk, or a cloud machine of another size, differs in one of these.
    product_uuid: String,
    product_name: String,
}

impl Boot {
    pub fn current() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        Self {
            boot_id: read("/proc/sys/kernel/random/boot_id"),
            product_uuid: read("/sys/class/dmi/id/product_uuid"),
            product_name: read("/sys/class/dmi/id/product_name"),
        }
    }

    fn is_of_same_machine(&self, other: &Self) -> bool {
        (&self.product_uuid, &self.product_name) == (&other.product_uuid, &other.product_name)
    }
}

#[derive(Serialize, Deserialize)]
struct Contents {
    boot: Boot,
    checkpoint: ByteBuf,
    /// What gpu_events held at a stop, with each record's place.
    events: Vec<(u32, ByteBuf)>,
}

/// As much of a file as applies to this boot.
pub struct Saved {
    pub checkpoint: Checkpoint,
    pub events: Vec<(u32, EventRecord)>,
}

pub fn encode(boot: &Boot, checkpoint: &[u8], events: &[(u32, EventRecord)]) -> io::Result<Vec<u8>> {
    let events = events.iter().map(|&(place, event)| (place, ByteBuf::from(bytemuck::bytes_of(&event)))).collect();
    let contents = Contents { boot: boot.clone(), checkpoint: ByteBuf::from(checkpoint), events };
    let body = rmp_serde::to_vec(&contents).map_err(io::Error::other)?;
    Ok([FIRST_LINE, &crc32fast::hash(&body).to_le_bytes(), &body].concat())
}

/// None if it is another machine's.
pub fn decode(bytes: &[u8], now: &Boot) -> io::Result<Option<Saved>> {
    let damaged = || io::Error::other("it is damaged");
    let rest =
        bytes.strip_prefix(FIRST_LINE).ok_or_else(|| io::Error::other("it is damaged, or of a later release"))?;
    let (checksum, body) = rest.split_first_chunk().ok_or_else(damaged)?;
    if u32::from_le_bytes(*checksum) != crc32fast::hash(body) {
        return Err(damaged());
    }
    let Contents { boot, checkpoint, events } = rmp_serde::from_slice(body).map_err(|_| damaged())?;
    let checkpoint = Checkpoint::decode(&checkpoint).ok_or_else(damaged)?;
    if boot.boot_id == now.boot_id {
        let events = events.iter().filter_map(|(place, bytes)| Some((*place, take(&mut bytes.as_slice())?))).collect();
        return Ok(Some(Saved { checkpoint, events }));
    }
    let checkpoint = Checkpoint { ledger: checkpoint.ledger.after_reboot(), events: Vec::new(), ..checkpoint };
    Ok(boot.is_of_same_machine(now).then_some(Saved { checkpoint, events: Vec::new() }))
}

/// None if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = match File::open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        opened => opened?,
    };
    let mut bytes = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Whatever happens, even a power cut, the path holds the old file or the new one.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (folder, new) = (path.parent().unwrap_or(Path::new(".")), path.with_extension("new"));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let _ = fs::remove_file(&new);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&new)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&new, path));
    written.inspect_err(|_| drop(fs::remove_file(&new)))?;
    File::open(folder)?.sync_all()
}
