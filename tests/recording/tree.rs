//! The output of `nvidia-smi -q` or `-q -x`, as one kind of tree.

/// Names are in lower case, with underscores for spaces and dashes.
#[derive(Default)]
pub struct Node {
    pub name: String,
    pub value: String,
    pub children: Vec<Node>,
}

impl Node {
    /// Text may have other output around it. If it has several reports, the first counts.
    pub fn parse(output: &str) -> Result<Self, String> {
        let Some(start) = output.find("<nvidia_smi_log>") else { return Ok(from_text(output)) };
        let document = roxmltree::Document::parse(&output[start..]).map_err(|error| format!("damaged XML: {error}"))?;
        Ok(from_xml(document.root_element()))
    }

    pub fn gpus(&self) -> Vec<&Self> {
        let is_gpu = |node: &&Self| node.name == "gpu" || node.name.starts_with("gpu_") && node.name.contains(':');
        self.children.iter().filter(is_gpu).collect()
    }

    /// A path has slashes between its steps, and a step has bars between the names that it has had.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |node, step| {
            step.split('|').find_map(|name| node.children.iter().find(|child| child.name == name))
        })
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.at(path).map(|node| node.value.as_str())
    }

    /// Sizes are in bytes and power in mW. Yes is 1 and No is 0. None for N/A and other excuses.
    pub fn number(&self, path: &str) -> Option<u64> {
        let text = self.text(path)?;
        let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
        let scale = match unit {
            "MiB" => f64::from(1 << 20),
            "W" => 1000.0,
            _ => 1.0,
        };
        match number {
            "Yes" | "Enabled" => Some(1),
            "No" | "Disabled" => Some(0),
            _ => Some((number.trim_end_matches('x').parse::<f64>().ok()? * scale).round() as u64),
        }
    }

    /// All below it, in order.
    pub fn descendants(&self) -> Vec<&Self> {
        self.children.iter().flat_map(|child| [child].into_iter().chain(child.descendants())).collect()
    }
}

fn named(label: &str, value: &str) -> Node {
    Node {
        name: label.trim().to_lowercase().replace([' ', '-'], "_"),
        value: value.trim().into(),
        children: Vec::new(),
    }
}

fn from_xml(element: roxmltree::Node<'_, '_>) -> Node {
    let attributes = element.attributes().map(|attribute| named(attribute.name(), attribute.value()));
    let children = attributes.chain(element.children().filter(roxmltree::Node::is_element).map(from_xml)).collect();
    Node { children, ..named(element.tag_name().name(), element.text().unwrap_or_default()) }
}

fn from_text(output: &str) -> Node {
    let report = output.split("NVSMI LOG").nth(1).unwrap_or(output);
    let mut root = Node::default();
    for line in report.lines().take_while(|line| !line.starts_with('#')).filter(|line| !line.trim().is_empty()) {
        let (label, value) = line.split_once(" : ").unwrap_or((line, ""));
        let mut parent = &mut root;
        for _ in 0..(label.len() - label.trim_start().len()).div_ceil(4) {
            if !parent.children.is_empty() {
                parent = parent.children.last_mut().unwrap();
            }
        }
        parent.children.push(named(label, value));
    }
    root
}
