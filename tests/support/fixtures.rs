//! The C programs and NVIDIA files that tests use, which `make fixtures` builds and fetches.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub fn built(name: &str) -> PathBuf {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    let directory = DIRECTORY.get_or_init(|| {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
        let target = checkout.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
        std::fs::create_dir_all(&target).unwrap();
        // Test runners may start several processes at once.
        let mut make = Command::new("flock");
        let made = make.arg(&target).args(["make", "-s", "fixtures"]).current_dir(checkout).output().unwrap();
        assert!(made.status.success(), "cannot run: use `make test`\n{}", String::from_utf8_lossy(&made.stderr));
        target.join("programs")
    });
    directory.join(name)
}

/// Says so where the test runner cannot hide it. In CI it is a failure.
pub fn cannot_run(reason: &str) {
    let message = format!("CANNOT RUN {}: {reason}", std::thread::current().name().unwrap_or("a test"));
    assert!(std::env::var_os("CI").is_none(), "{message}");
    std::io::stderr().write_all((message + "\n").as_bytes()).unwrap();
}

/// NVIDIA's own library, of driver 535.
pub fn nvidia_library() -> Option<PathBuf> {
    let path =
        built(&format!("nvidia-535/usr/lib/{}-linux-gnu/nvidia/current/libnvidia-ml.so.1", std::env::consts::ARCH));
    if !path.exists() {
        cannot_run("NVIDIA's library comes from Debian non-free; set DEBIAN_MIRROR");
    }
    Some(path).filter(|path| path.exists())
}
