//! Tests of the real binary, from outside.

#[path = "../support/mod.rs"]
mod support;

mod accounting;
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
mod identity;
mod interference;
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
mod simulated_driver;
mod slow_drivers;
mod stale_values;
mod startup;
mod status_and_info;
mod systemd;
mod tools;
mod watch;
mod workloads;
