//! The words, units and tables that several tools print.

pub mod destination;
pub mod grid;
pub mod json;
pub mod partitions;
pub mod processes;
pub mod trouble;
pub mod units;
pub mod verdict;
