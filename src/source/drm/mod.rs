//! The backend for AMD's and Intel's GPUs.

use super::SourceOptions;
use super::backend::{Backend, Opened, Unavailable};
use crate::model::Origin;
use crate::support::problem::Problem;

pub struct Drm;

impl Drm {
    pub fn new(_: &SourceOptions) -> Self {
        Self
    }
}

/// A remedy that names `--vendors`, if this machine has a card of a vendor that was not asked for.
pub fn other_vendors_hint(_: &SourceOptions) -> Option<String> {
    None
}

impl Backend for Drm {
    fn origin(&self) -> Origin {
        Origin::Drm
    }

    fn locate(&self) -> Result<String, Unavailable> {
        Ok("/sys/class/drm".into())
    }

    fn open(&mut self) -> Result<Opened, Unavailable> {
        Err(Problem::new("this build reads no AMD or Intel GPU", "use --vendors=nvidia").into())
    }
}
