//! The allocator service.
//!
//! A request enters in `front`, is given a server in `desk`, and is written in `commit`.
//! `engine` joins those; `keys` adds idempotency, `claims` other replicas, and `clusters` other
//! clusters.

mod claims;
mod clusters;
mod commit;
mod demand;
mod desk;
mod engine;
mod flags;
mod front;
mod keys;
mod metrics;
mod miss;
mod outcome;
mod run;
mod service;
mod throttle;

pub use flags::{Flags, Settings};
pub use run::run;
pub use service::{Allocator, Parts};
