//! KFD's nodes: one for each GPU that ROCm can use, or for each of its partitions.

use crate::backend::drm::cards;
use crate::backend::drm::files::{Directory, after_key, decimal};
use crate::backend::drm::sensors::MOST_BYTES;
use crate::model::InstanceId;
use crate::model::PciAddress;
use std::io;

const NODES: &str = "class/kfd/kfd/topology/nodes";

#[derive(Clone, Copy)]
pub struct Node {
    pub gpu_id: u64,
    pub card: PciAddress,
    pub partition: InstanceId,
    pub render_minor: Option<u64>,
    pub die_count: Option<u64>,
    pub memory: Option<u64>,
}

#[derive(Default)]
pub struct Topology {
    pub nodes: Vec<Node>,
    /// The device cgroup hides the node of a GPU whose render node it does not allow.
    pub has_hidden_nodes: bool,
}

impl Topology {
    pub fn read(sys: &Directory) -> Self {
        let cards = cards::find(sys).unwrap_or_default();
        let mut topology = Self::default();
        let _ = sys.list(NODES, &mut |name, _| match read_node(sys, name) {
            Ok(Some(mut node)) => {
                // A partition has its number in the place of the PCI function.
                if !cards.iter().any(|card| card.address == node.card) {
                    node.partition = InstanceId(node.card.location as u8 & 7);
                    node.card.location &= !7;
                }
                topology.nodes.push(node);
            }
            Ok(None) => {}
            Err(_) => topology.has_hidden_nodes = true,
        });
        topology
    }
}

/// None for a CPU.
fn read_node(sys: &Directory, name: &str) -> io::Result<Option<Node>> {
    let directory = sys.below(&format!("{NODES}/{name}"))?;
    let mut buffer = [0; 4096];
    let properties = directory.read("properties", &mut buffer)?;
    let property = |key| after_key(properties, key).and_then(decimal);
    let (Some(1..), Some(location)) = (property("simd_count "), property("location_id ")) else { return Ok(None) };
    let mut bank = [0; 512];
    let bank = directory.read("mem_banks/0/properties", &mut bank).unwrap_or_default();
    Ok(Some(Node {
        gpu_id: directory.number("gpu_id")?,
        card: PciAddress { domain: property("domain ").unwrap_or(0) as u32, location: location as u16 },
        partition: InstanceId(0),
        render_minor: property("drm_render_minor "),
        die_count: property("num_xcc "),
        memory: after_key(bank, "size_in_bytes ").and_then(decimal).filter(|bytes| (1..=MOST_BYTES).contains(bytes)),
    }))
}
