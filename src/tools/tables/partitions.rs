//! The table of MIG instances and other partitions.

use crate::schema::{
    PARTITION_VALID_MEM_TOTAL, PARTITION_VALID_MEM_USED, PARTITION_VALID_SM_ACTIVE_PCT,
    PARTITION_VALID_TENSOR_ACTIVE_PCT, PartitionRecord,
};
use crate::tools::text::grid::Table;
use crate::tools::text::units::{self, known, or_absent, with_unit};
use crate::tools::view::{View, if_valid};

pub fn lines(view: &View, columns: usize) -> Vec<String> {
    let titles = [">PART", "PROFILE", ">ACTIVE", ">TENSOR", ">MEMORY", ">OF", "NOW", "UUID"];
    let row = |partition: &PartitionRecord| {
        let fields = partition.valid_fields;
        vec![
            format!("{}:{}", partition.device, partition.instance),
            known(Some(partition.profile)),
            with_unit(if_valid(fields, PARTITION_VALID_SM_ACTIVE_PCT, partition.sm_active_pct), "%"),
            with_unit(if_valid(fields, PARTITION_VALID_TENSOR_ACTIVE_PCT, partition.tensor_active_pct), "%"),
            or_absent(if_valid(fields, PARTITION_VALID_MEM_USED, partition.mem_used), units::bytes),
            or_absent(if_valid(fields, PARTITION_VALID_MEM_TOTAL, partition.mem_total), units::bytes),
            units::activity(view.activity(partition.activity, partition.idle_since_boottime_ns)),
            known(Some(partition.uuid)),
        ]
    };
    Table::new(&titles, view.partitions().map(row)).squeezed(columns, &["UUID", "TENSOR", "OF"])
}
