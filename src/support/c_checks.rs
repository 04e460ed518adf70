//! Lets a test ask the C compiler whether a header agrees with the Rust side.

use std::io::Write;
use std::process::{Command, Stdio};

/// Fails the test unless every C expression is true under this prelude.
pub fn assert_all(prelude: &str, claims: &[String]) {
    assert!(!claims.is_empty());
    let claims: String = claims.iter().map(|claim| format!("_Static_assert({claim}, {claim:?});\n")).collect();
    let mut compiler = Command::new("cc")
        .args(["-Wall", "-Werror", "-Wno-deprecated-declarations", "-fsyntax-only", "-I.", "-xc", "-"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("this test cannot run without a C compiler");
    write!(compiler.stdin.take().unwrap(), "#include <stddef.h>\n{prelude}\n{claims}").unwrap();
    let output = compiler.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub fn field(c_type: &str, name: &str, offset: usize, size: usize) -> String {
    format!("offsetof({c_type}, {name}) == {offset} && sizeof((({c_type} *)0)->{name}) == {size}")
}
