//! The time from one step of the ledger to the next.

#[derive(Clone, Copy)]
pub struct Span {
    pub end_ns: u64,
    pub length_ns: u64,
    /// Nobody looked for so long that anything may have happened.
    pub is_gap: bool,
}
