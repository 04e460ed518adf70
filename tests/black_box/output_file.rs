//! --output, which keeps a file for node_exporter.

use crate::support::*;
use nix::sys::signal::Signal;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

#[test]
fn the_file_is_replaced_whole_and_never_keeps_old_numbers() {
    let sandbox = Sandbox::new();
    let (directory, file) = (sandbox.path("text"), sandbox.path("text/gpu.prom"));
    fs::create_dir(&directory).unwrap();
    let dump = || {
        let finished = run(sandbox.bridge("--dump --format=prometheus --output").arg(&file));
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(0), ""), "{}", finished.stderr);
        fs::read_to_string(&file).unwrap()
    };
    let (mut daemon, _) = Daemon::start(&sandbox, "--mode=mock --poll-interval=1h");
    let first = dump();
    assert_contains(&first, &["\ngpu_bridge_fresh 1\n", "\ngpu_bridge_mock 1\n"]);
    let reader = fs::File::open(&file).unwrap();
    daemon.stop(Signal::SIGTERM);
    assert!(dump().ends_with("gauge\ngpu_bridge_fresh 0\n"));
    assert_eq!(std::io::read_to_string(reader).unwrap(), first);
    assert_eq!((file.metadata().unwrap().mode() & 0o777, fs::read_dir(&directory).unwrap().count()), (0o644, 1));
}

#[test]
fn watch_keeps_the_file_current_and_takes_it_along() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("gpu.prom");
    let says = |line: &str| eventually(line, || fs::read_to_string(&file).is_ok_and(|text| text.contains(line)));
    let mut watch = Daemon::spawn(sandbox.bridge("--watch --format=prometheus --refresh=20ms --output").arg(&file));
    says("\ngpu_bridge_fresh 0\n");
    let _running = Daemon::start(&sandbox, "--mode=mock");
    says("\ngpu_bridge_fresh 1\n");
    assert_eq!((watch.stop(Signal::SIGTERM), file.exists()), (Some(0), false));
}

#[test]
fn only_a_regular_file_in_a_directory_that_exists_is_written() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("kept"), "kept").unwrap();
    std::os::unix::fs::symlink(sandbox.path("kept"), sandbox.path("link")).unwrap();
    for (name, reason) in [("link", "not a regular file"), ("pins", "not a regular file"), ("no/file", "No such file")]
    {
        let finished = run(sandbox.bridge("--dump --format=prometheus --output").arg(sandbox.path(name)));
        assert_eq!(finished.code, Some(1));
        assert_contains(&finished.stderr, &[reason, "give --output a file"]);
    }
    assert_eq!(fs::read_to_string(sandbox.path("link")).unwrap(), "kept");
}

#[test]
fn the_files_mode_follows_the_umask() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("gpu.prom");
    for (umask, mode) in [("022", 0o644), ("077", 0o600), ("027", 0o640)] {
        let script = format!(r#"umask {umask} && exec "$0" --dump --format=prometheus --pin-dir="$1" --output="$2""#);
        assert_eq!(run(Command::new("sh").args(["-c", &script, BRIDGE]).args([&sandbox.pins, &file])).code, Some(0));
        assert_eq!(file.metadata().unwrap().mode() & 0o777, mode);
    }
}
