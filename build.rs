//! Compiles the C map definitions, so that the daemon needs no ELF parser at run time. It writes `maps.btf`, which the
//! kernel accepts as it is; `map_specs.rs`, with a constant for each map; and the header's constants and structs in
//! Rust. It also compiles `stalls.bpf.o`, the program that gpu-stalls carries.

#[path = "bpf/rust_declarations.rs"]
mod rust_declarations;

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    for source in ["bpf/maps.bpf.c", "bpf/gpu_ebpf_bridge.h", "bpf/stalls"] {
        println!("cargo::rerun-if-changed={source}");
    }
    println!("cargo::rerun-if-env-changed=CLANG");
    if let Err(error) = generate() {
        println!("cargo::error={error}");
    }
}

fn generate() -> Result<()> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let header = fs::read_to_string("bpf/gpu_ebpf_bridge.h")?;
    fs::write(out_dir.join("header_constants.rs"), rust_declarations::constants(&header)?)?;
    fs::write(out_dir.join("header_records.rs"), rust_declarations::records(&header)?)?;
    let object_path = out_dir.join("maps.bpf.o");
    compile("bpf/maps.bpf.c", &object_path)?;
    compile("bpf/stalls/stalls.bpf.c", &out_dir.join("stalls.bpf.o"))?;
    let object = libbpf::Object::open(&object_path)?;
    fs::write(out_dir.join("map_specs.rs"), specs_in_rust(&object.maps())?)?;
    Ok(fs::write(out_dir.join("maps.btf"), object.btf().ok_or("clang wrote no BTF")?)?)
}

fn compile(source: &str, object: &Path) -> Result<()> {
    let clang = env::var("CLANG").unwrap_or_else(|_| "clang".into());
    let status = Command::new(&clang)
        .args(["-target", "bpf", "-g", "-O2", "-Wall", "-Werror", "-c", source, "-o"])
        .arg(object)
        .arg(format!("-I{}", env::var("DEP_BPF_INCLUDE")?))
        // Debian keeps asm/types.h where a BPF target does not look.
        .arg(format!("-idirafter/usr/include/{}-linux-gnu", env::consts::ARCH))
        .status()
        .map_err(|error| format!("cannot run {clang}: {error}; install clang (`make deps`), or set CLANG"))?;
    if !status.success() {
        return Err(format!("{clang} could not compile {source}; `make deps` installs what it needs").into());
    }
    Ok(())
}

fn specs_in_rust(maps: &[libbpf::Map]) -> Result<String> {
    let mut source = String::new();
    for libbpf::Map { name, kind, entries, key_size, value_size, key_type, value_type } in maps {
        writeln!(
            source,
            "pub const {}: &Spec = &Spec {{ name: {name:?}, key_type: {key_type}, value_type: {value_type}, shape: \
             Shape {{ kind: {kind}, key_size: {key_size}, value_size: {value_size}, entries: {entries}, flags: 0 }} }};",
            name.to_uppercase()
        )?;
    }
    let constants: Vec<String> = maps.iter().map(|map| map.name.to_uppercase()).collect();
    writeln!(source, "pub const ALL: [&Spec; {}] = [{}];", maps.len(), constants.join(", "))?;
    Ok(source)
}

#[allow(unsafe_code, clippy::multiple_unsafe_ops_per_block, reason = "each block only calls getters of one object")]
mod libbpf {
    use libbpf_sys as sys;
    use std::ffi::{CStr, CString};
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;
    use std::{io, ptr, slice};

    /// Never closed, so what libbpf hands out stays valid.
    pub struct Object(*mut sys::bpf_object);

    pub struct Map {
        pub name: String,
        pub kind: u32,
        pub entries: u32,
        pub key_size: u32,
        pub value_size: u32,
        pub key_type: u32,
        pub value_type: u32,
    }

    impl Object {
        /// Only parses the file: this needs no privilege.
        pub fn open(path: &Path) -> io::Result<Self> {
            let path = CString::new(path.as_os_str().as_bytes())?;
            // SAFETY: the path outlives the call.
            let object = unsafe { sys::bpf_object__open(path.as_ptr()) };
            if object.is_null() { Err(io::Error::last_os_error()) } else { Ok(Self(object)) }
        }

        /// In the order of their declarations.
        pub fn maps(&self) -> Vec<Map> {
            let (mut maps, mut map) = (Vec::new(), ptr::null_mut());
            loop {
                // SAFETY: `map` is null or one of this object's.
                map = unsafe { sys::bpf_object__next_map(self.0, map) };
                if map.is_null() {
                    return maps;
                }
                // SAFETY: `map` is one of this object's, and every map has a name.
                maps.push(unsafe {
                    Map {
                        name: CStr::from_ptr(sys::bpf_map__name(map)).to_string_lossy().into_owned(),
                        kind: sys::bpf_map__type(map),
                        entries: sys::bpf_map__max_entries(map),
                        key_size: sys::bpf_map__key_size(map),
                        value_size: sys::bpf_map__value_size(map),
                        key_type: sys::bpf_map__btf_key_type_id(map),
                        value_type: sys::bpf_map__btf_value_type_id(map),
                    }
                });
            }
        }

        pub fn btf(&self) -> Option<&[u8]> {
            let mut size = 0;
            // SAFETY: both pointers are checked for null, and libbpf gives the length of its own buffer.
            unsafe {
                let btf = sys::bpf_object__btf(self.0).as_ref()?;
                let bytes = sys::btf__raw_data(btf, &mut size).cast::<u8>();
                (!bytes.is_null()).then(|| slice::from_raw_parts(bytes, size as usize))
            }
        }
    }
}
