//! Where each metric is in a GPU's two records. It all follows from the table in model/metrics.rs.

use super::{DeviceInfo, DeviceMetrics};
use crate::model::{Metric, Metrics, header, with_metrics};

#[derive(Clone, Copy, Default)]
pub struct GpuRecords {
    pub device: DeviceMetrics,
    pub info: DeviceInfo,
}

macro_rules! places {
    (
        published { $($(#[$doc:meta])* $metric:ident: $record:ident.$field:ident, $bit:ident, $prometheus:tt;)* }
        internal { $($(#[$internal_doc:meta])* $internal:ident,)* }
    ) => {
        impl GpuRecords {
            /// A value that is too large for its field is absent.
            #[allow(clippy::unnecessary_fallible_conversions, reason = "the fields differ in width")]
            pub fn with_metrics(metrics: &Metrics) -> Self {
                let mut records = Self::default();
                $(if let Some(value) = metrics[Metric::$metric].and_then(|value| value.try_into().ok()) {
                    records.$record.$field = value;
                    records.info.valid_fields |= header::$bit;
                })*
                records
            }

            /// The field, and whether it is marked valid. None for a metric that has no field.
            pub fn field(&self, metric: Metric) -> Option<(u64, bool)> {
                match metric {
                    $(Metric::$metric => Some((self.$record.$field.into(), self.info.valid_fields & header::$bit != 0)),)*
                    $(Metric::$internal)|* => None,
                }
            }
        }
    };
}

with_metrics!(places);
