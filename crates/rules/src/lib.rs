//! What a FleetRule does to its servers unasked: retiring them from draining nodes, telling their
//! games of a drain, and reclaiming abandoned servers and seats.
//! Nothing here does I/O or reads a clock.
//!
//! A [`RuleRunner`] is told of every change to one Fleet's servers, and now and then makes a
//! [`Pass`]. Its status is stored first, conditionally, and only then are its writes made. A new
//! runner may act later than the old one would have, and never sooner.

mod clocks;
mod context;
mod drains;
mod emptied;
mod pace;
mod reclaim;
mod retire;
mod runner;
mod silences;
mod status;
mod write;

pub use context::RuleContext;
pub use drains::drain_notice;
pub use runner::{Pass, RuleRunner};
pub use status::{Notice, inactive_status, notices};
pub use write::{Action, Done, RuleWrite};
