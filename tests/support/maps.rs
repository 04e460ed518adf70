//! Reads pinned maps by the layouts in released_maps.txt, and fails on any that differs from them.
#![allow(unsafe_code)]

use libbpf_sys as bpf;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::ops::{Index, Range};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;

pub struct Layout {
    pub name: &'static str,
    /// Type, entries, key size and value size.
    shape: [u32; 4],
    pub fields: Vec<(&'static str, Range<usize>)>,
}

pub static RELEASED: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let mut layouts: Vec<Layout> = Vec::new();
    for line in include_str!("released_maps.txt").lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<&str> = line.split([' ', ':']).filter(|word| !word.is_empty()).collect();
        if line.starts_with(' ') {
            let number = |word: &str| word.parse::<usize>().unwrap();
            let fields = words.chunks(3).map(|field| (field[0], number(field[1])..number(field[1]) + number(field[2])));
            layouts.last_mut().unwrap().fields.extend(fields);
        } else {
            layouts.push(Layout {
                name: words[0],
                shape: [1, 2, 3, 4].map(|at| words[at].parse().unwrap()),
                fields: Vec::new(),
            });
        }
    }
    layouts
});

#[derive(Clone)]
pub struct Record {
    layout: &'static Layout,
    bytes: Vec<u8>,
    /// In field order. Text counts as 0.
    pub numbers: Vec<u64>,
}

impl Record {
    fn decode(layout: &'static Layout, bytes: Vec<u8>) -> Self {
        let mut padding = bytes.clone();
        layout.fields.iter().for_each(|(_, place)| padding[place.clone()].fill(0));
        assert!(padding.iter().all(|&byte| byte == 0), "padding in {} is not zero", layout.name);
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        let numbers =
            layout.fields.iter().map(|(_, place)| if place.len() > 8 { 0 } else { number(&bytes[place.clone()]) });
        Self { layout, numbers: numbers.collect(), bytes }
    }

    fn position(&self, name: &str) -> usize {
        self.layout.fields.iter().position(|field| field.0 == name).expect(name)
    }

    pub fn text(&self, name: &str) -> String {
        let bytes = &self.bytes[self.layout.fields[self.position(name)].1.clone()];
        String::from_utf8_lossy(&bytes[..bytes.iter().position(|&byte| byte == 0).expect("a NUL")]).into_owned()
    }

    /// The named fields, which are separated by spaces.
    pub fn pick(&self, names: &str) -> Vec<u64> {
        names.split(' ').map(|name| self[name]).collect()
    }

    pub fn is_zero(&self) -> bool {
        self.bytes.iter().all(|&byte| byte == 0)
    }
}

impl Index<&str> for Record {
    type Output = u64;

    fn index(&self, name: &str) -> &u64 {
        &self.numbers[self.position(name)]
    }
}

/// Holds the maps that were pinned when it was opened, as a loaded consumer does.
pub struct Maps(BTreeMap<&'static str, (&'static Layout, OwnedFd, u32)>);

impl Maps {
    pub fn open(directory: &Path) -> Self {
        let open = |layout: &'static Layout| {
            let path = CString::new(directory.join(layout.name).to_str().unwrap()).unwrap();
            // SAFETY: the path outlives the call.
            let fd = Some(unsafe { bpf::bpf_obj_get(path.as_ptr()) }).filter(|&fd| fd >= 0)?;
            let (mut info, mut size) = (bpf::bpf_map_info::default(), size_of::<bpf::bpf_map_info>() as u32);
            // SAFETY: the kernel writes at most `size` bytes.
            assert_eq!(unsafe { bpf::bpf_map_get_info_by_fd(fd, &mut info, &mut size) }, 0);
            let shape = [info.type_, info.max_entries, info.key_size, info.value_size];
            assert_eq!((shape, info.map_flags), (layout.shape, 0), "{}", layout.name);
            // SAFETY: the descriptor is new.
            Some((layout.name, (layout, unsafe { OwnedFd::from_raw_fd(fd) }, info.id)))
        };
        Self(RELEASED.iter().filter_map(open).collect())
    }

    pub fn ids(&self) -> Vec<u32> {
        self.0.values().map(|map| map.2).collect()
    }

    // Keys are passed as eight little-endian bytes, of which the kernel takes as many as it needs.

    pub fn get(&self, map: &str, key: u64) -> Option<Record> {
        let (layout, fd, _) = self.0.get(map)?;
        let mut value = vec![0; layout.shape[3] as usize];
        // SAFETY: `open` checked both sizes.
        let result =
            unsafe { bpf::bpf_map_lookup_elem(fd.as_raw_fd(), (&raw const key).cast(), value.as_mut_ptr().cast()) };
        (result == 0).then(|| Record::decode(layout, value))
    }

    pub fn delete(&self, map: &str, key: u64) {
        // SAFETY: `open` checked the key's size.
        assert_eq!(unsafe { bpf::bpf_map_delete_elem(self.0[map].1.as_raw_fd(), (&raw const key).cast()) }, 0);
    }

    /// Sorted.
    pub fn keys(&self, map: &str) -> Vec<u64> {
        let mut keys: Vec<u64> = Vec::new();
        loop {
            let (last, mut next) = (keys.last().map_or(std::ptr::null(), std::ptr::from_ref), 0u64);
            // SAFETY: `open` checked the key's size.
            if unsafe { bpf::bpf_map_get_next_key(self.0[map].1.as_raw_fd(), last.cast(), (&raw mut next).cast()) } != 0
            {
                keys.sort();
                keys.dedup();
                return keys;
            }
            keys.push(next);
        }
    }

    pub fn first(&self, map: &str) -> Option<Record> {
        self.get(map, 0)
    }

    pub fn meta(&self) -> Record {
        self.first("gpu_meta").unwrap()
    }

    pub fn stamp(&self) -> u64 {
        self.meta()["last_update_boottime_ns"]
    }

    pub fn status(&self) -> Record {
        self.first("gpu_status").unwrap()
    }

    pub fn device(&self, index: u64) -> Record {
        self.get("gpu_device", index).unwrap()
    }

    pub fn info(&self, index: u64) -> Record {
        self.get("gpu_device_info", index).unwrap()
    }

    pub fn occupied_slots(&self) -> Vec<u64> {
        (0..16).filter(|&index| !self.device(index).is_zero()).collect()
    }

    pub fn pids(&self) -> Vec<u64> {
        self.keys("gpu_per_pid")
    }

    #[track_caller]
    pub fn process(&self, pid: u64) -> Record {
        self.get("gpu_per_pid", pid).expect("the PID is in gpu_per_pid")
    }

    #[track_caller]
    pub fn process_on(&self, pid: u64, device: u64) -> Record {
        self.get("gpu_per_pid_per_device", pid << 32 | device).expect("the PID is in gpu_per_pid_per_device")
    }

    #[track_caller]
    pub fn pid_info(&self, pid: u64) -> Record {
        self.get("gpu_pid_info", pid).expect("the PID is in gpu_pid_info")
    }

    /// When a filled slot was read, in CLOCK_BOOTTIME.
    pub fn read_at(&self, index: u64) -> Option<u64> {
        let timestamp = self.device(index)["timestamp_ns"];
        // On its way to being emptied, a slot has the time of boot.
        Some(timestamp.saturating_sub(self.meta()["clock_offset_ns"])).filter(|&read_at| read_at != 0)
    }

    /// The time of the stamp, or of the oldest of these GPUs' records if that is older. An empty slot counts as 0.
    pub fn oldest(&self, gpus: impl IntoIterator<Item = u64>) -> u64 {
        gpus.into_iter().map(|index| self.read_at(index).unwrap_or(0)).fold(self.stamp(), u64::min)
    }
}
