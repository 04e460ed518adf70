//! What the simulator needs to know of this machine: the driver's sample window, and a recording to replay.

use crate::recording::tree::Node;
use crate::{Outcome, document::Finding, nvidia_smi::ask, options::Options};

/// The time between the samples in the driver's own buffer.
pub fn sample_window(options: &Options) -> Outcome<Finding> {
    let details = ask(&["-q", "-d", "UTILIZATION"], options.patience)??;
    let window = |gpu: &Node| {
        let samples = gpu.at("gpu_utilization_samples")?;
        let seconds: f64 = samples.text("duration")?.split(' ').next()?.parse().ok()?;
        let gaps = samples.number("number_of_samples")?.checked_sub(1).filter(|&gaps| gaps > 0)?;
        Some(format!("{:.0} ms", seconds * 1000.0 / gaps as f64))
    };
    let windows: Vec<String> = Node::parse(&details)?.gpus().into_iter().filter_map(window).collect();
    if windows.is_empty() {
        return Err("nvidia-smi shows no samples of utilization, as under MIG".into());
    }
    Ok(Finding { summary: windows.join(", "), details })
}

/// Beside the report.
pub fn save_recording(options: &Options) -> Outcome<Finding> {
    let (xml, path) = (ask(&["-q", "-x"], options.patience)??, options.output.with_extension("nvidia-smi.xml"));
    std::fs::write(&path, masked(&xml)).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(Finding { summary: format!("saved as {}", path.display()), details: "`make replay` plays it.".into() })
}

/// UUIDs stay different from each other, because the bridge tells GPUs apart by them.
fn masked(xml: &str) -> String {
    let secrets = ["uuid", "serial", "pdi", "guid", "process_name", "vm_name"];
    let (mut masked, mut uuids) = (String::new(), 0);
    for piece in xml.split_inclusive('<') {
        let secret = piece.split_once('>').filter(|(tag, _)| {
            !tag.starts_with('/') && secrets.iter().any(|secret| tag.to_lowercase().contains(secret))
        });
        uuids += u32::from(secret.is_some_and(|(tag, _)| tag == "uuid"));
        masked += &match secret {
            Some(("uuid", _)) => format!("uuid>GPU-00000000-0000-0000-0000-{uuids:012}<"),
            Some((tag, _)) => format!("{tag}>masked<"),
            None => piece.into(),
        };
    }
    masked
}
