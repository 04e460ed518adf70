//! The words, units and layout that several tools share.

pub mod destination;
pub mod grid;
pub mod json;
pub mod units;
pub mod verdict;
