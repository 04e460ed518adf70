//! A file of 64-bit words that a C fixture has mapped.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct Words(File);

impl Words {
    pub fn create(path: &Path) -> Self {
        let file = File::create_new(path).unwrap();
        file.set_len(16_384).unwrap();
        Self(file)
    }

    pub fn bytes<const N: usize>(&self, word: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.read_exact_at(&mut bytes, word * 8).unwrap();
        bytes
    }

    pub fn get(&self, word: u64) -> u64 {
        u64::from_ne_bytes(self.bytes(word))
    }

    pub fn set(&self, word: u64, value: u64) {
        self.0.write_all_at(&value.to_ne_bytes(), word * 8).unwrap();
    }
}
