//! FleetRules.

mod cluster;
mod local;
