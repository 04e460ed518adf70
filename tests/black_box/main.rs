//! Tests of the real binary, from outside.

#[path = "../recording/mod.rs"]
mod recording;
#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod allocation;
mod awkward_cgroups;
mod busy_node;
mod cadence;
mod consumers;
mod draining;
mod drm_captures;
mod drm_clients;
mod drm_devices;
mod drm_quirks;
mod events;
mod examples;
mod fault_injection;
mod following_events;
mod freshness;
mod hardware;
mod header_consistency;
mod header_helpers;
mod health;
mod health_rules;
mod health_signs;
mod identity;
mod interference;
mod kernel_log;
mod library_search;
mod lifecycle;
mod manual;
mod mock_scenario;
mod monitoring;
mod nvml_quirks;
mod output_file;
mod pin_group;
mod profiling;
mod publishing;
mod recipes;
mod recorded_machines;
mod releases;
mod restarts;
mod simulated_driver;
mod slow_drivers;
mod stale_values;
mod stall_causes;
mod stalls_tool;
mod startup;
mod status_and_info;
mod systemd;
mod tools;
mod watch;
mod workload_helpers;
mod workloads;
