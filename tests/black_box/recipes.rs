//! The programs in docs/consumers.md, run as they are printed there, and their twins for aya and BCC.

use crate::support::*;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn c_blocks() -> Vec<String> {
    let page = fs::read_to_string(format!("{CHECKOUT}/docs/consumers.md")).unwrap();
    page.split("```c\n").skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

#[track_caller]
fn succeed(command: &mut Command) {
    let finished = run(command);
    assert_eq!(finished.code, Some(0), "{command:?}: {}", finished.stderr);
}

fn compile_bpf(sandbox: &Sandbox, source: &str) {
    fs::write(sandbox.path("first.bpf.c"), source).unwrap();
    succeed(bpf_compiler().args(["-c", "first.bpf.c", "-o", "first.bpf.o"]).current_dir(sandbox.path("")));
}

/// The recipes use the default place, which is covered in this test's mount namespace only.
fn sandbox_on_the_default_bpffs() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.pins = "/sys/fs/bpf".into();
    mount_new("bpf", &sandbox.pins);
    sandbox
}

/// Only the test's own shell is in the maps, so the recipe reports no other process.
fn assert_reports_a_fork(sandbox: &Sandbox, recipe: &mut Command) {
    let mut shell = Command::new("sh").stdin(Stdio::piped()).spawn().unwrap();
    let _running = Daemon::start(sandbox, &format!("--mode=mock --mock-pids={}", shell.id()));
    let recipe = Program::spawn(recipe.current_dir(sandbox.path("")));
    let report = (0..1200).find_map(|_| {
        writeln!(shell.stdin.as_ref().unwrap(), "(:)").unwrap();
        recipe.line_within(Duration::from_millis(100))
    });
    assert_eq!(report, Some(format!("PID {} forked while holding 256 MiB", shell.id())));
    shell.wait().unwrap();
}

#[test]
fn libbpf() {
    let (sandbox, sources) = (sandbox_on_the_default_bpffs(), c_blocks());
    compile_bpf(&sandbox, &sources[0]);
    fs::write(sandbox.path("first.c"), &sources[1]).unwrap();
    succeed(
        Command::new("cc").args(["-Wall", "-Werror", "first.c", "-lbpf", "-o", "first"]).current_dir(sandbox.path("")),
    );
    assert_reports_a_fork(&sandbox, &mut Command::new(sandbox.path("first")));
}

#[test]
fn the_fragments_about_pods_pass_the_verifier() {
    let fragments: Vec<String> = c_blocks().into_iter().filter(|block| block.contains("bpf_printk")).collect();
    assert_eq!(fragments.len(), 3);
    let sandbox = Sandbox::new();
    let preamble =
        "#define GPU_BRIDGE_WANT_ALL\n#include <gpu_ebpf_bridge.h>\nchar LICENSE[] SEC(\"license\") = \"GPL\";";
    compile_bpf(
        &sandbox,
        &format!("{preamble}\nSEC(\"raw_tp\") int ask(void *context) {{ {} return 0; }}", fragments.concat()),
    );
    let loaded = run(Command::new(built("consumer")).arg(sandbox.path("first.bpf.o")).arg(&sandbox.pins));
    assert_eq!(loaded.stdout, "loaded\n", "{}", loaded.stderr);
}

#[test]
#[ignore = "builds aya: make test-recipes"]
fn aya() {
    let sandbox = sandbox_on_the_default_bpffs();
    compile_bpf(&sandbox, &c_blocks()[0]);
    let cargo = |arguments: &str, directory: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        succeed(cargo.args(arguments.split(' ')).current_dir(sandbox.path(directory)).env_remove("CARGO_TARGET_DIR"));
    };
    cargo("new --vcs=none first", "");
    cargo("add aya@0.14", "first");
    fs::copy(format!("{CHECKOUT}/bpf/examples/first.rs"), sandbox.path("first/src/main.rs")).unwrap();
    cargo("build", "first");
    assert_reports_a_fork(&sandbox, &mut Command::new(sandbox.path("first/target/debug/first")));
}

#[test]
#[ignore = "needs BCC and kernel headers: make test-recipes"]
fn bcc() {
    let sandbox = sandbox_on_the_default_bpffs();
    let script = include_str!("../../bpf/examples/first.py").replace("/usr/include/", &format!("{CHECKOUT}/bpf/"));
    fs::write(sandbox.path("first.py"), script).unwrap();
    // The running kernel may have no headers, and the recipe uses none of its structs. Debian splits its own in two.
    let headers = sandbox.path("headers");
    fs::create_dir(&headers).unwrap();
    let merge = r#"common=$(ls -d /usr/src/linux-headers-*-common | tail -n 1)
        for half in "$common" "${common%common}amd64"; do cp -rsn "$half/include" "$half/arch" .; done"#;
    succeed(Command::new("sh").args(["-ec", merge]).current_dir(&headers));
    let mut python = Command::new("/usr/bin/python3");
    assert_reports_a_fork(&sandbox, python.arg("first.py").env("BCC_KERNEL_SOURCE", headers));
}
