//! The backend for AMD's and Intel's GPUs. It reads the kernel's own interfaces, and loads no library.

mod amd;
mod card_files;
mod cards;
mod clients;
mod files;
mod history;
mod identity;
mod intel;
mod kfd;
mod processes;
mod rate;
mod reader;
mod sensors;
mod session;
mod shared;
mod sleep;
#[cfg(test)]
mod tests;
mod uevents;

use super::SourceOptions;
use super::interface::{Absence, Backend, Opened, Unavailable};
use crate::model::{Origin, Vendor};
use crate::support::problem::Problem;
use crate::support::text::{self, Text};
use cards::Card;
use files::Directory;
use history::History;
use session::DrmSession;
use std::path::PathBuf;
use std::sync::Arc;

const ACCESS_REMEDY: &str = "give the bridge access to /dev/dri";

pub struct Drm {
    options: SourceOptions,
    history: Arc<History>,
}

impl Drm {
    pub fn new(options: &SourceOptions) -> Self {
        Self { options: options.clone(), history: Arc::default() }
    }

    fn find_cards(&self) -> Result<(Directory, Vec<Card>), Unavailable> {
        let (sys, mut cards) = all_cards(&self.options).unzip();
        let cards = cards.get_or_insert_default();
        cards.retain(|card| card.is_wanted_by(&self.options));
        let has_radeon = self.options.vendors.contains(&Vendor::Amd) && sys.as_ref().is_some_and(cards::has_radeon);
        if let Some(sys) = sys.filter(|_| !cards.is_empty()) {
            return Ok((sys, std::mem::take(cards)));
        }
        if has_radeon {
            let problem = Problem::new(
                "the AMD GPU is on the radeon driver, which has none of the files that the bridge reads",
                "move it to amdgpu, which takes GCN cards and newer (docs/vendors.md)",
            );
            return Err(Unavailable { problem, absence: Absence::NotInstalled });
        }
        let (maker, drivers) = match [Vendor::Amd, Vendor::Intel].map(|vendor| self.options.vendors.contains(&vendor)) {
            [true, true] => ("AMD or Intel", "amdgpu, i915 or xe"),
            [true, false] => ("AMD", "amdgpu"),
            _ => ("Intel", "i915 or xe"),
        };
        let hint = other_vendors_hint(&self.options).map(|hint| format!("; {hint}")).unwrap_or_default();
        let problem = Problem::new(
            format!("{} has no {maker} GPU", on_host(&self.options, "sys/class/drm").display()),
            format!("see that the kernel module {drivers} is loaded{hint}"),
        );
        Err(Unavailable { problem, absence: Absence::NotInstalled })
    }
}

/// Under `--host-path` if it is there, as with NVIDIA's library.
fn on_host(options: &SourceOptions, path: &str) -> PathBuf {
    let under_host_root = options.library.host_root.as_ref().map(|root| root.join(path));
    under_host_root.filter(|path| path.exists()).unwrap_or_else(|| PathBuf::from("/").join(path))
}

/// With the sysfs that they are in.
fn all_cards(options: &SourceOptions) -> Option<(Directory, Vec<Card>)> {
    let sys = Directory::open(on_host(options, "sys/class/drm").ancestors().nth(2)?).ok()?;
    let cards = cards::find(&sys).ok()?;
    Some((sys, cards))
}

/// A remedy that names `--vendors`, if this machine has a GPU that was not asked for.
pub fn other_vendors_hint(options: &SourceOptions) -> Option<String> {
    let (_, cards) = all_cards(options)?;
    let is_overlooked = |vendor| cards.iter().any(|card| card.driver.vendor() == vendor && !card.is_wanted_by(options));
    let (what, list) = match [Vendor::Amd, Vendor::Intel].map(is_overlooked) {
        [true, true] => ("AMD and Intel GPUs", "all"),
        [true, false] => ("an AMD GPU", "amd"),
        [false, true] => ("an Intel GPU", "intel"),
        [false, false] => return None,
    };
    Some(format!("this machine has {what}, which --vendors={list} reads"))
}

impl Backend for Drm {
    fn origin(&self) -> Origin {
        Origin::Drm
    }

    fn locate(&self) -> Result<String, Unavailable> {
        self.find_cards()?;
        Ok(on_host(&self.options, "sys/class/drm").display().to_string())
    }

    fn open(&mut self) -> Result<Opened, Unavailable> {
        let (sys, cards) = self.find_cards()?;
        let mut drivers: Vec<&str> = Vec::new();
        for card in &cards {
            if !drivers.contains(&card.driver.name()) {
                drivers.push(card.driver.name());
            }
        }
        // These drivers are part of the kernel, and have its version.
        let kernel = nix::sys::utsname::uname().map(|names| names.release().display().to_string()).unwrap_or_default();
        let versions = format!("{} in Linux {kernel}", drivers.join(" and "));
        Ok(Opened {
            gpu_count: cards.len() as u32,
            driver_version: Text::new(kernel.as_bytes()),
            greeting: format!("reading {versions}: {}", text::counted(cards.len(), "GPU", "GPUs")),
            session: Box::new(DrmSession::start(&self.options, sys, cards, self.history.clone())),
            versions,
        })
    }
}
