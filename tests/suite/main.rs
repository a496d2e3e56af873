//! The built library and the command, tested from outside. Tests that need real drivers or other
//! programs are ignored by default; `ci/test` installs those and runs them.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod abi;
mod architecture;
mod callers;
mod check;
mod check_certainty;
mod check_memory;
mod check_order;
mod clients;
mod command_doctor;
mod command_doctor_loader;
mod command_drivers;
mod command_install;
mod command_list;
mod command_output;
mod command_program;
mod command_run;
mod command_run_machine;
mod command_run_strict;
mod compare;
mod deep_memory;
mod device_time;
mod discovery;
mod docs;
mod drivers;
mod explain;
mod explain_rules;
mod explain_strict;
mod extensions;
mod extract;
mod fail;
mod fuzz;
mod generated;
mod guest;
mod layers;
mod mistakes;
mod programs;
mod real;
mod real_programs;
mod record;
mod replay;
mod routing;
mod selection;
mod show;
mod signatures;
mod snapshot;
mod static_library;
mod stress;
mod trace_files;
mod trace_records;
mod trace_signals;
mod trace_survival;
mod trace_views;
mod watching;
mod windows_command;
mod windows_library;
