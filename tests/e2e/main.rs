//! End-to-end tests. `tests/run` skips by module, so a module's name says which tools it needs.

mod allocator;
mod autoscaler;
mod budget;
mod chart;
mod cli;
mod clients;
mod dashboards;
mod files;
mod forwarding;
mod local;
mod manual;
mod objects;
mod oncall;
mod page;
mod replay;
mod replicas;
mod rules;
mod tutorial;
