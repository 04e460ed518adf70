//! Tests of the real binary, from outside.

#[path = "../support/mod.rs"]
mod support;

mod cadence;
mod consumers;
mod fault_injection;
mod field_cases;
mod hardware;
mod kit;
mod library_search;
mod lifecycle;
mod manual;
mod newer_maps;
mod publishing;
mod startup;
mod systemd;
mod tools;
mod watch;
