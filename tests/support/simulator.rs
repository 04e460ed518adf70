//! Installs and steers the NVML simulator. ffi/simulator/scenario.h describes scenarios.

use super::{built, symbols, words::Words};
use std::fs;
use std::path::{Path, PathBuf};

// The words of `struct shared`.
const GENERATION: u64 = 0;
const SESSIONS: u64 = 1;
const CALLS: u64 = 2;
const BUSY_US: u64 = 3;
const BUSY_SINCE_US: u64 = 4;
const COUNTERS: u64 = 5;

pub struct Simulator {
    pub library: PathBuf,
    shared: Words,
}

impl Simulator {
    pub fn install(directory: &Path, scenario: &str) -> Self {
        fs::create_dir_all(directory).unwrap();
        let simulator =
            Self { library: directory.join("libnvidia-ml.so.1"), shared: Words::create(&directory.join("shared")) };
        simulator.replace_library("simulator.so", &[]);
        simulator.set(scenario);
        simulator
    }

    /// Arguments that make the bridge use it.
    pub fn arguments(&self) -> String {
        format!("--mode=real --nvml-library-path={}", self.library.display())
    }

    pub fn set(&self, scenario: &str) {
        self.replace("scenario", scenario.as_bytes());
        self.shared.set(GENERATION, self.shared.get(GENERATION) + 1);
    }

    /// Installs a copy of that fixture in which some strings are changed.
    pub fn replace_library(&self, fixture: &str, changes: &[(String, String)]) {
        let original = fs::read(built(fixture)).unwrap();
        let bytes = changes.iter().fold(original, |bytes, (old, new)| symbols::changed(bytes, old, new));
        self.replace("libnvidia-ml.so.1", &bytes);
    }

    pub fn remove_symbols(&self, names: &[&str]) {
        self.replace("libnvidia-ml.so.1", &symbols::without(fs::read(built("simulator.so")).unwrap(), names));
    }

    pub fn open_sessions(&self) -> u64 {
        self.shared.get(SESSIONS)
    }

    pub fn all_calls(&self) -> u64 {
        self.shared.get(CALLS)
    }

    /// For how long any call has been outstanding, up to that time.
    pub fn busy_us(&self, now_ns: u64) -> u64 {
        let (ended_us, since_us) = (self.shared.get(BUSY_US), self.shared.get(BUSY_SINCE_US));
        ended_us + if since_us == 0 { 0 } else { (now_ns / 1000).saturating_sub(since_us) }
    }

    /// Calls of the functions whose names contain this.
    pub fn calls(&self, part: &str) -> u64 {
        let counters = (0..127).map(|counter| COUNTERS + counter * 8);
        let matching = counters.filter(|&word| String::from_utf8_lossy(&self.shared.bytes::<56>(word)).contains(part));
        matching.map(|word| self.shared.get(word + 7)).sum()
    }

    fn replace(&self, name: &str, contents: &[u8]) {
        let draft = self.library.with_file_name("draft");
        fs::write(&draft, contents).unwrap();
        fs::rename(draft, self.library.with_file_name(name)).unwrap();
    }
}

/// Scenario lines for these PIDs, dealt out over the GPUs in turn. All are busy.
pub fn busy_processes(gpus: u64, pids: impl IntoIterator<Item = u64>) -> String {
    let line =
        |(turn, pid): (u64, u64)| format!("process gpu={} pid={pid} memory={} sm=35 mem=9\n", turn % gpus, pid << 10);
    (0..).zip(pids).map(line).collect()
}

/// Scenario lines for that many GPUs, each with eight busy processes that do not exist.
pub fn busy_machine(gpus: u64) -> String {
    format!("driver gpus={gpus}\n{}", busy_processes(gpus, 4_000_000..4_000_000 + gpus * 8))
}

/// Scenario lines for one GPU of each letter, in this order. A GPU keeps its UUID and address at any index.
pub fn gpus_named(letters: &str) -> String {
    let line = |(index, letter): (usize, char)| {
        format!("gpu index={index} uuid=GPU-{letter} pci_address=0:{:x}:0.0 energy=9000000\n", letter as u8)
    };
    format!("driver gpus={}\n{}", letters.len(), letters.chars().enumerate().map(line).collect::<String>())
}
