pub use crate::support::duration::parse;
