//! Safe wrappers around libbpf's map calls.
#![allow(unsafe_code)]

use crate::schema::Plain;
use crate::schema::spec::{self, Shape, Spec};
use libbpf_sys as sys;
use std::ffi::{CString, c_int, c_void};
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io, ptr};

/// libbpf returns a negative errno.
fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
}

/// # Safety
/// A result that is not negative must be a descriptor that nothing else owns.
unsafe fn own(result: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

pub struct Btf(OwnedFd);

impl Btf {
    pub fn load() -> io::Result<Self> {
        // SAFETY: the pointer and length are one slice's, and options may be null.
        let result = unsafe { sys::bpf_btf_load(spec::BTF.as_ptr().cast(), spec::BTF.len() as _, ptr::null_mut()) };
        // SAFETY: the call made a new descriptor.
        unsafe { own(result) }.map(Self)
    }
}

#[derive(Clone, Copy)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

pub struct RawMap {
    fd: OwnedFd,
    id: u32,
    shape: Shape,
}

impl RawMap {
    pub fn create(spec: &Spec, btf: &Btf) -> io::Result<Self> {
        // libbpf cuts the name to the kernel's 15 characters.
        let name = CString::new(spec.name)?;
        let Shape { kind, key_size, value_size, entries, flags } = spec.shape;
        let options = sys::bpf_map_create_opts {
            sz: size_of::<sys::bpf_map_create_opts>() as _,
            btf_fd: btf.0.as_raw_fd() as u32,
            btf_key_type_id: spec.key_type,
            btf_value_type_id: spec.value_type,
            map_flags: flags,
            ..Default::default()
        };
        // SAFETY: the name and the options outlive the call.
        let result = unsafe { sys::bpf_map_create(kind, name.as_ptr(), key_size, value_size, entries, &options) };
        // SAFETY: the call made a new descriptor.
        Self::from_fd(unsafe { own(result) }?)
    }

    pub fn open(pin: &Path, access: Access) -> io::Result<Self> {
        let pin = CString::new(pin.as_os_str().as_bytes())?;
        let file_flags = match access {
            Access::ReadOnly => sys::BPF_F_RDONLY,
            Access::ReadWrite => 0,
        };
        let options =
            sys::bpf_obj_get_opts { sz: size_of::<sys::bpf_obj_get_opts>() as _, file_flags, ..Default::default() };
        // SAFETY: the path and the options outlive the call.
        let result = unsafe { sys::bpf_obj_get_opts(pin.as_ptr(), &options) };
        // SAFETY: the call made a new descriptor.
        Self::from_fd(unsafe { own(result) }?)
    }

    pub fn from_fd(fd: OwnedFd) -> io::Result<Self> {
        // Asked about a program or a link, the kernel would fill in another struct without complaint.
        if fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))
            .is_ok_and(|kind| kind != Path::new("anon_inode:bpf-map"))
        {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not a BPF map"));
        }
        let mut info = sys::bpf_map_info::default();
        let mut size = size_of_val(&info) as u32;
        // SAFETY: the kernel writes at most `size` bytes, and the struct's pointer fields are null.
        check(unsafe { sys::bpf_map_get_info_by_fd(fd.as_raw_fd(), &mut info, &mut size) })?;
        let sys::bpf_map_info { type_: kind, key_size, value_size, max_entries: entries, map_flags, id, .. } = info;
        Ok(Self { fd, id, shape: Shape { kind, key_size, value_size, entries, flags: map_flags } })
    }

    pub fn pin(&self, pin: &Path) -> io::Result<()> {
        let pin = CString::new(pin.as_os_str().as_bytes())?;
        // SAFETY: the path outlives the call.
        check(unsafe { sys::bpf_obj_pin(self.fd.as_raw_fd(), pin.as_ptr()) }).map(drop)
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }
}

impl AsFd for RawMap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// A map that is known to hold one `Value` for each `Key`, which is what makes the calls below sound.
pub struct Map<Key, Value> {
    raw: Arc<RawMap>,
    types: PhantomData<(Key, Value)>,
}

impl<Key: Plain, Value: Plain> Map<Key, Value> {
    pub fn new(raw: Arc<RawMap>) -> io::Result<Self> {
        let Shape { kind, key_size, value_size, .. } = raw.shape;
        let single = [sys::BPF_MAP_TYPE_ARRAY, sys::BPF_MAP_TYPE_HASH, sys::BPF_MAP_TYPE_LRU_HASH].contains(&kind);
        if !single || key_size as usize != size_of::<Key>() || value_size as usize != size_of::<Value>() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the map has another shape"));
        }
        Ok(Self { raw, types: PhantomData })
    }

    pub fn id(&self) -> u32 {
        self.raw.id
    }

    pub fn update(&self, keys: &[Key], values: &[Value]) -> io::Result<()> {
        let mut count = keys.len().min(values.len()) as u32;
        if count == 0 {
            return Ok(());
        }
        let (keys, values) = (keys.as_ptr().cast(), values.as_ptr().cast());
        // SAFETY: the kernel reads `count` keys and values of the sizes that `new` checked.
        check(unsafe { sys::bpf_map_update_batch(self.fd(), keys, values, &mut count, ptr::null()) }).map(drop)
    }

    /// For arrays, which have every key.
    pub fn get(&self, key: Key) -> io::Result<Value> {
        let mut value = Value::default();
        // SAFETY: the key and the value have the sizes that `new` checked, and any bytes make a valid value.
        check(unsafe { sys::bpf_map_lookup_elem(self.fd(), (&raw const key).cast(), (&raw mut value).cast()) })?;
        Ok(value)
    }

    /// Keys that are not there are no error.
    pub fn delete(&self, mut keys: &[Key]) -> io::Result<()> {
        while !keys.is_empty() {
            let mut count = keys.len() as u32;
            // SAFETY: the kernel reads `count` keys of the size that `new` checked.
            match check(unsafe { sys::bpf_map_delete_batch(self.fd(), keys.as_ptr().cast(), &mut count, ptr::null()) })
            {
                // The kernel stops at the first missing key.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    keys = keys.get(count as usize + 1..).unwrap_or(&[])
                }
                outcome => return outcome.map(drop),
            }
        }
        Ok(())
    }

    /// All entries: an array's in order, a hash's in any.
    pub fn read(&self) -> io::Result<Vec<(Key, Value)>> {
        let mut entries = Vec::new();
        self.read_in_batches(|keys, values| entries.extend(keys.iter().copied().zip(values.iter().copied())))?;
        Ok(entries)
    }

    /// The same, without holding a copy of the whole map.
    pub fn read_in_batches(&self, mut take: impl FnMut(&[Key], &[Value])) -> io::Result<()> {
        let capacity = self.raw.shape.entries;
        let chunk = capacity.min(128);
        let (mut keys, mut values) = (vec![Key::default(); chunk as usize], vec![Value::default(); chunk as usize]);
        let mut taken = 0;
        // A bucket number for a hash and a key for an array: 32 bits either way.
        let mut position: Option<u32> = None;
        loop {
            let (mut count, mut next) = (chunk, 0u32);
            let from: *mut c_void =
                position.as_mut().map_or(ptr::null_mut(), |position| ptr::from_mut(position).cast());
            let (to, key_room, value_room) =
                ((&raw mut next).cast(), keys.as_mut_ptr().cast(), values.as_mut_ptr().cast());
            // SAFETY: there is room for `count` keys and values of the checked sizes, and any bytes make valid ones.
            let result = unsafe {
                sys::bpf_map_lookup_batch(self.fd(), from, to, key_room, value_room, &mut count, ptr::null())
            };
            let finished = result == -libc::ENOENT;
            if !finished {
                check(result)?;
            }
            let count = count.min(chunk);
            take(&keys[..count as usize], &values[..count as usize]);
            taken += count;
            if finished || self.raw.shape.kind == sys::BPF_MAP_TYPE_ARRAY && taken == capacity {
                return Ok(());
            }
            position = Some(next);
        }
    }

    fn fd(&self) -> c_int {
        self.raw.fd.as_raw_fd()
    }
}
