//! `--report`: one workload's use of each of its GPUs, for its owner.

use super::advice::{advise, busy_pct, index_of, percent, title};
use super::findings::Findings;
use super::{Workload, json};
use crate::records::devices_of;
use crate::schema::{
    CGROUP_VALID_ENERGY, WORKLOAD_DEVICE_EVER_ALLOCATED, WORKLOAD_DEVICE_EVER_USED, WorkloadDevice, WorkloadRecord,
};
use crate::support::clock::{self, Offset, SECOND};
use crate::support::text;
use crate::tools::text::grid::paragraphs;
use crate::tools::text::grid::{self, Table};
use crate::tools::text::json::append;
use crate::tools::text::units::{self, known, or_absent, with_unit};
use crate::tools::view::{View, if_valid};
use serde_json::{Value, json};

pub struct Report<'a> {
    view: &'a View,
    workload: &'a Workload<'a>,
    record: &'a WorkloadRecord,
    /// By index. Those that the node no longer has come last.
    gpus: Vec<&'a WorkloadDevice>,
    traced: Findings,
}

impl<'a> Report<'a> {
    pub fn of(view: &'a View, workload: &'a Workload<'a>) -> Self {
        let record = workload.record;
        Self {
            view,
            workload,
            record,
            gpus: devices_of(&view.records, record.cgroup_id).collect(),
            traced: Findings::of_workload(record.cgroup_id),
        }
    }

    pub fn document(&self) -> Value {
        let mut document = self.view.caveats_in_json();
        append(&mut document, json::object(self.view, self.workload));
        document["first_seen"] = self.date(self.record.first_seen_boottime_ns).into();
        document["last_seen"] = self.date(self.record.last_seen_boottime_ns).into();
        document["gpus"] = self.gpus.iter().map(|gpu| self.gpu_object(gpu)).collect();
        document["advice"] = advise(self.workload, &self.gpus, &self.traced).into();
        document
    }

    fn gpu_object(&self, gpu: &WorkloadDevice) -> Value {
        let reasons = units::bits(gpu.throttle_reasons, &units::THROTTLE_NAMES);
        json!({
            "index": index_of(gpu),
            "uuid": gpu.uuid.to_string(),
            "name": self.model(gpu),
            "allocated": self.if_allocation_known(gpu.flags & WORKLOAD_DEVICE_EVER_ALLOCATED != 0),
            "used": gpu.flags & WORKLOAD_DEVICE_EVER_USED != 0,
            "allocated_ns": self.if_allocation_known(gpu.allocated_ns),
            "unused_ns": self.workload.unused_ns().map(|_| gpu.unused_ns),
            "without_allocation_ns": self.if_allocation_known(gpu.unallocated_ns),
            "held_ns": gpu.held_ns,
            "busy_ns": gpu.busy_ns,
            "unjudged_ns": gpu.unjudged_ns,
            "unobserved_ns": gpu.unobserved_ns,
            "busy_pct": busy_pct(gpu),
            "sm_active_pct": percent(gpu.sm_active_ns, gpu.sm_measured_ns),
            "peak_gpu_memory": unless_zero(gpu.peak_gpu_memory),
            "mem_total": unless_zero(gpu.mem_total),
            "energy_mj": energy_mj(gpu),
            "throttled_ns": self.workload.if_throttling_watched(gpu.throttled_ns),
            "throttle_reasons": Value::from_iter(reasons.split_terminator(',')),
            "xid_count": self.workload.if_errors_watched(gpu.xid_count),
            "last_xid": (gpu.xid_count > 0).then_some(gpu.last_xid),
            "caused_xid_count": gpu.caused_xid_count,
            "last_caused_xid": (gpu.caused_xid_count > 0).then_some(gpu.last_caused_xid),
        })
    }

    pub fn page(&self, columns: usize) -> String {
        let wrapped = |lines: Vec<String>| lines.iter().flat_map(|line| grid::wrap(line, columns.min(100))).collect();
        let identities =
            self.gpus.iter().map(|gpu| vec![known(index_of(gpu)), known(self.model(gpu)), known(Some(gpu.uuid))]);
        paragraphs(&[
            wrapped([self.heading(), self.view.caveats()].concat()),
            self.figures().folded(columns),
            Table::new(&[">GPU", "NAME", "UUID"], identities).folded(columns),
            wrapped([self.throttling(), self.errors(), self.gaps()].concat()),
            wrapped(advise(self.workload, &self.gpus, &self.traced)),
        ])
    }

    fn heading(&self) -> Vec<String> {
        let WorkloadRecord { first_seen_boottime_ns: first_ns, last_seen_boottime_ns: last_ns, .. } = *self.record;
        let (first, length) = (self.date(first_ns), units::duration(last_ns.saturating_sub(first_ns)));
        let number = self.workload.identity.job_number.as_ref().map(|number| format!(" (number {number})"));
        let has_gpus = self.record.process_count > 0 || self.record.allocated_mask != 0;
        let owners = [("user", &self.workload.identity.user), ("account", &self.workload.identity.account)];
        let owner: String =
            owners.iter().filter_map(|(what, name)| Some(format!(", {what} {}", name.as_ref()?))).collect();
        vec![
            format!("GPU report for {}{}{owner}", self.workload.label(), number.unwrap_or_default()),
            if has_gpus && self.view.is_fresh() {
                format!("It has had GPUs since {first} ({length}), and is still running.")
            } else {
                format!("It had GPUs from {first} to {} ({length}).", self.date(last_ns))
            },
        ]
    }

    fn figures(&self) -> Table<'static> {
        let titles = [">GPU", ">ALLOCATED", ">HELD", ">BUSY", ">SHARE", ">SM-ACTIVE", ">PEAK-MEMORY", ">OF", ">ENERGY"];
        let row = |gpu: &&WorkloadDevice| {
            vec![
                known(index_of(gpu)),
                or_absent(self.if_allocation_known(gpu.allocated_ns), units::gpu_time),
                units::gpu_time(gpu.held_ns),
                units::gpu_time(gpu.busy_ns),
                with_unit(busy_pct(gpu), "%"),
                with_unit(percent(gpu.sm_active_ns, gpu.sm_measured_ns), "%"),
                or_absent(unless_zero(gpu.peak_gpu_memory), units::bytes),
                or_absent(unless_zero(gpu.mem_total), units::bytes),
                or_absent(energy_mj(gpu), units::energy),
            ]
        };
        let Workload { totals, allocation, .. } = self.workload;
        let total = vec![
            "all".into(),
            or_absent(allocation.map(|allocation| allocation.allocated_ns), units::gpu_time),
            units::gpu_time(totals.held_ns),
            units::gpu_time(totals.busy_ns),
            with_unit(self.workload.busy_pct(), "%"),
            String::new(),
            or_absent(unless_zero(totals.peak_gpu_memory), units::bytes),
            String::new(),
            or_absent(self.workload.energy_mj(), units::energy),
        ];
        Table::new(&titles, self.gpus.iter().map(row).chain((self.gpus.len() != 1).then_some(total)))
    }

    fn throttling(&self) -> Vec<String> {
        let line = |gpu: &&WorkloadDevice| {
            let (time, reasons) = (units::gpu_time(gpu.throttled_ns), units::throttle_reasons(gpu.throttle_reasons));
            format!("Throttling: {} was throttled for {time} ({reasons}).", title(gpu))
        };
        let otherwise = match self.workload.if_throttling_watched(0) {
            Some(_) => "Throttling: none seen.",
            None => "Throttling: unknown, because the driver did not say.",
        };
        or_else(self.gpus.iter().filter(|gpu| gpu.throttled_ns > 0).map(line), otherwise)
    }

    fn errors(&self) -> Vec<String> {
        let line = |gpu: &&WorkloadDevice| {
            let blame = match gpu.caused_xid_count {
                0 => "Nothing shows that this workload was the cause.".into(),
                count => format!("This workload caused {count}, the last Xid {}.", gpu.last_caused_xid),
            };
            let errors = text::counted(gpu.xid_count as usize, "error", "errors");
            let at = self.date(gpu.last_xid_boottime_ns);
            format!("Errors: {} had {errors}, the last Xid {} at {at}. {blame}", title(gpu), gpu.last_xid)
        };
        let otherwise = match self.workload.if_errors_watched(0) {
            Some(_) => "Errors: none seen.",
            None => "Errors: unknown, because neither the driver's events nor the kernel log could be read.",
        };
        or_else(self.gpus.iter().filter(|gpu| gpu.xid_count > 0).map(line), otherwise)
    }

    /// What the figures leave out.
    fn gaps(&self) -> Vec<String> {
        let totals = &self.workload.totals;
        let of_gpus_ns = self.gpus.iter().map(|gpu| gpu.held_ns).fold(0, u64::saturating_add);
        let times = [
            (totals.unjudged_ns, "of the held time is unknown: the driver did not say whether it was busy"),
            (totals.unobserved_ns, "of GPU time is unknown, because the bridge could not look"),
            (totals.held_ns.saturating_sub(of_gpus_ns), "was held before figures were kept for each GPU"),
        ];
        let notable = times.into_iter().filter(|&(time_ns, _)| time_ns > totals.held_ns / 100 && time_ns >= SECOND);
        let unknown = self.workload.allocation.is_none().then(|| "Which GPUs it was allocated is unknown.".into());
        let estimate = self.workload.is_estimated().then(|| "Under MPS, busy time and energy are estimates.".into());
        let missed = [
            (
                self.workload.lacks_beginning(),
                "It had a GPU before the bridge first saw it, so its totals are too low.",
            ),
            (
                self.workload.lacks_end(),
                "It let go of a GPU while the bridge could not look, so its totals are too low.",
            ),
        ];
        notable
            .map(|(time_ns, what)| format!("{} {what}.", units::gpu_time(time_ns)))
            .chain(missed.into_iter().filter(|&(holds, _)| holds).map(|(_, sentence)| sentence.into()))
            .chain(unknown)
            .chain(self.shared_bill())
            .chain(estimate)
            .collect()
    }

    fn shared_bill(&self) -> Option<String> {
        let (whole_ns, billed_ns) = (self.workload.allocation?.allocated_ns, self.record.billed_allocated_ns);
        let [whole, billed] = [whole_ns, billed_ns].map(units::gpu_time);
        (billed_ns < whole_ns - whole_ns / 100).then(|| format!("Of the {whole} allocated, {billed} are on its bill."))
    }

    fn if_allocation_known<T>(&self, value: T) -> Option<T> {
        self.workload.allocation.map(|_| value)
    }

    fn model(&self, gpu: &WorkloadDevice) -> Option<String> {
        let info = self.view.records.device_info.get(gpu.device as usize)?;
        (!info.name.is_empty()).then(|| info.name.to_string())
    }

    fn date(&self, boot_ns: u64) -> String {
        let wall_ns = Offset(self.view.records.meta.clock_offset_ns).to_wall(boot_ns);
        clock::rfc3339_seconds(wall_ns).to_string()
    }
}

fn energy_mj(gpu: &WorkloadDevice) -> Option<u64> {
    if_valid(gpu.flags, CGROUP_VALID_ENERGY, gpu.energy_mj)
}

fn unless_zero(bytes: u64) -> Option<u64> {
    Some(bytes).filter(|&bytes| bytes > 0)
}

fn or_else(lines: impl Iterator<Item = String>, otherwise: &str) -> Vec<String> {
    let lines: Vec<String> = lines.collect();
    if lines.is_empty() { vec![otherwise.into()] } else { lines }
}
