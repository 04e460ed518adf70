//! Tests of the real binary, from outside.

#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod busy_node;
mod cadence;
mod consumers;
mod drm_captures;
mod drm_clients;
mod drm_devices;
mod drm_field_cases;
mod events;
mod examples;
mod fault_injection;
mod field_cases;
mod hardware;
mod health;
mod interference;
mod kit;
mod library_search;
mod lifecycle;
mod manual;
mod mock_scenario;
mod monitoring;
mod newer_maps;
mod output_file;
mod pin_group;
mod profiling;
mod publishing;
mod recipes;
mod scheduler;
mod startup;
mod systemd;
mod time_and_memory;
mod tools;
mod watch;
mod workloads;
