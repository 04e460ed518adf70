//! Compiles the C map definitions and hands the daemon two files: `maps.btf`, which the kernel accepts as it is, and
//! `map_specs.rs`, one constant for each map. The daemon then needs no ELF parser at run time.

use object::{Object, ObjectSection};
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

// BTF_KIND_* of linux/btf.h.
const INT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const TYPEDEF: u32 = 8;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;

fn main() {
    println!("cargo::rerun-if-changed=bpf/maps.bpf.c");
    println!("cargo::rerun-if-changed=bpf/gpu_ebpf_bridge.h");
    println!("cargo::rerun-if-env-changed=CLANG");
    if let Err(error) = generate() {
        println!("cargo::error={error}");
    }
}

fn generate() -> Result<()> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let elf = compile(&out_dir.join("maps.bpf.o"))?;
    let elf = object::File::parse(&*elf)?;
    let mut btf = Btf::parse(elf.section_by_name(".BTF").ok_or("clang wrote no BTF")?.data()?.to_vec())?;
    btf.lay_out_sections();
    fs::write(out_dir.join("map_specs.rs"), btf.map_specs()?)?;
    Ok(fs::write(out_dir.join("maps.btf"), btf.bytes)?)
}

fn compile(object: &Path) -> Result<Vec<u8>> {
    let clang = env::var("CLANG").unwrap_or_else(|_| "clang".into());
    let status = Command::new(&clang)
        .args(["-target", "bpf", "-g", "-O2", "-Wall", "-Werror", "-c", "bpf/maps.bpf.c", "-o"])
        .arg(object)
        .arg(format!("-I{}", env::var("DEP_BPF_INCLUDE")?))
        // Debian keeps asm/types.h where a BPF target does not look.
        .arg(format!("-idirafter/usr/include/{}-linux-gnu", env::consts::ARCH))
        .status()
        .map_err(|error| format!("cannot run {clang}: {error}; install clang (`make deps`), or set CLANG"))?;
    if !status.success() {
        return Err(format!("{clang} could not compile bpf/maps.bpf.c; `make deps` installs what it needs").into());
    }
    Ok(fs::read(object)?)
}

struct Btf {
    bytes: Vec<u8>,
    /// Where each type starts, by type id. Id 0 is void and has no entry of its own.
    starts: Vec<usize>,
    strings: usize,
}

impl Btf {
    fn parse(bytes: Vec<u8>) -> Result<Self> {
        let mut btf = Self { bytes, starts: vec![0], strings: 0 };
        let [header, types, types_len, strings] = [4, 8, 12, 16].map(|at| btf.word(at) as usize);
        btf.strings = header + strings;
        let mut at = header + types;
        while at < header + types + types_len {
            let id = btf.starts.len() as u32;
            btf.starts.push(at);
            at += match btf.kind(id) {
                POINTER | TYPEDEF => 12,
                INT | VARIABLE => 16,
                ARRAY => 24,
                STRUCT | SECTION => 12 + 12 * btf.members(id).count(),
                kind => return Err(format!("the schema uses BTF kind {kind}, which build.rs does not know").into()),
            };
        }
        Ok(btf)
    }

    fn word(&self, at: usize) -> u32 {
        u32::from_ne_bytes([0, 1, 2, 3].map(|byte| self.bytes[at + byte]))
    }

    fn name(&self, at: usize) -> String {
        let text = &self.bytes[self.strings + self.word(at) as usize..];
        text.iter().take_while(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect()
    }

    fn start(&self, id: u32) -> usize {
        self.starts[id as usize]
    }

    fn kind(&self, id: u32) -> u32 {
        self.word(self.start(id) + 4) >> 24 & 0x1f
    }

    /// The third word of a type: its size, or the type that it refers to.
    fn size_or_target(&self, id: u32) -> u32 {
        self.word(self.start(id) + 8)
    }

    fn size(&self, id: u32) -> u32 {
        if self.kind(id) == TYPEDEF { self.size(self.size_or_target(id)) } else { self.size_or_target(id) }
    }

    fn members(&self, id: u32) -> impl Iterator<Item = usize> + use<> {
        let start = self.start(id);
        (0..self.word(start + 4) as usize & 0xffff).map(move |member| start + 12 + 12 * member)
    }

    fn ids_of(&self, kind: u32) -> Vec<u32> {
        (1..self.starts.len() as u32).filter(|&id| self.kind(id) == kind).collect()
    }

    /// clang leaves section sizes and offsets for a linker to fill in, and the kernel refuses them unfilled.
    fn lay_out_sections(&mut self) {
        for section in self.ids_of(SECTION) {
            let mut size = 0u32;
            for variable in self.members(section) {
                self.bytes[variable + 4..][..4].copy_from_slice(&size.to_ne_bytes());
                size += self.word(variable + 8);
            }
            let start = self.start(section);
            self.bytes[start + 8..][..4].copy_from_slice(&size.to_ne_bytes());
        }
    }

    /// libbpf's `__type(name, T)` is a pointer to T, and `__uint(name, N)` a pointer to an array of length N.
    fn map_specs(&self) -> Result<String> {
        let mut source = String::new();
        for map in self.ids_of(VARIABLE) {
            let name = self.name(self.start(map));
            let pointee = |field: &str| {
                let member = self.members(self.size_or_target(map)).find(|&member| self.name(member) == field);
                member.map(|member| self.size_or_target(self.word(member + 4))).ok_or(format!("{name} has no {field}"))
            };
            let number = |field: &str| pointee(field).map(|array| self.word(self.start(array) + 20));
            let (kind, entries) = (number("type")?, number("max_entries")?);
            let (key_type, value_type) = (pointee("key")?, pointee("value")?);
            let (key_size, value_size) = (self.size(key_type), self.size(value_type));
            writeln!(
                source,
                "pub const {}: &Spec = &Spec {{ name: {name:?}, key_type: {key_type}, value_type: {value_type}, shape: \
                 Shape {{ kind: {kind}, key_size: {key_size}, value_size: {value_size}, entries: {entries}, flags: 0 }} }};",
                name.to_uppercase()
            )?;
        }
        Ok(source)
    }
}
