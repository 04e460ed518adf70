//! `--print-settings`: the service's settings without what editors and web pages add. systemd would take that for part
//! of a name or a flag.

use crate::support::{output, problem::Problem, text};
use std::path::Path;

pub fn print_settings(path: &Path) -> Result<(), Problem> {
    let bytes = std::fs::read(path).map_err(|error| {
        Problem::new(
            format!("cannot read {}: {error}", path.display()),
            "name a file such as /etc/default/gpu-ebpf-bridge",
        )
    })?;
    output::print(&cleaned(&bytes))
}

fn cleaned(bytes: &[u8]) -> String {
    let text = text::decode(bytes).replace(['“', '”', '„'], "\"").replace(['‘', '’'], "'").replace('\u{a0}', " ");
    text.lines().map(|line| format!("{}\n", without_comment(without_export(line)))).collect()
}

fn without_export(line: &str) -> &str {
    match line.trim_start().split_once(char::is_whitespace) {
        Some(("export", rest)) => rest.trim_start(),
        _ => line,
    }
}

fn without_comment(line: &str) -> &str {
    let mut before_hashes = line.match_indices('#').map(|(position, _)| &line[..position]);
    before_hashes.find(|before| before.is_empty() || before.ends_with(char::is_whitespace)).map_or(line, str::trim_end)
}

#[test]
fn settings_are_the_same_however_they_were_saved() {
    let clean = "\nOPTIONS=\"--pin-dir=/é#1 \\\n  --keep-pins\"\nEXPECT_GPUS='8'\n";
    let typed = "# OPTIONS=\r\n export OPTIONS=“--pin-dir=/é#1\u{a0}\\\r\n  --keep-pins” # why\rEXPECT_GPUS=‘8’";
    let marked = format!("\u{feff}{typed}");
    let utf16 =
        [u16::to_le_bytes, u16::to_be_bytes].map(|order| marked.encode_utf16().flat_map(order).collect::<Vec<_>>());
    for saved in [clean.as_bytes(), typed.as_bytes(), marked.as_bytes(), &utf16[0], &utf16[1]] {
        assert_eq!(cleaned(saved), clean);
    }
}
