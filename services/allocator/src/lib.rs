//! The allocator service. Its imports point one way, which a test checks.
//!
//! `run` is the process. A request enters in `front`, which asks `clients` who is calling.
//! `service` sends it to `clusters` or to this cluster's `replicas`, of which the leader's
//! `engine` runs the desk of `muster-desk`. `demand` tells the autoscaler,
//! and `upkeep` does what FleetRules ask for.

mod call;
mod clients;
mod clusters;
mod demand;
mod engine;
mod flags;
mod front;
mod keys;
mod metrics;
mod outcome;
mod ports;
mod redis;
mod replicas;
mod run;
mod search;
mod service;
mod spans;
mod upkeep;

pub use flags::{Flags, Settings};
pub use front::Front;
pub use metrics::METRICS;
pub use run::run;
pub use service::{Allocator, Parts};
