//! FleetRules.

mod cluster;
mod local;
mod playable;
