//! Which cluster a request goes to, where a key went, and which grants to take back. Nothing here does
//! I/O or reads a clock.
//!
//! Policies become [`Cluster`]s, and a request's latencies put them in order, as [`Stop`]s. A [`Trip`]
//! takes the request along them: an event goes into [`Trip::step`], and effects come out. What a
//! cluster may have granted to a caller with no key, who was not told, is then a [`Cleanup`]'s job.

mod cleanup;
mod cluster;
mod protocol;
mod route;
mod trip;

pub use cleanup::{Cleanup, Next, Released};
pub use cluster::Cluster;
pub use protocol::*;
pub use route::{Latencies, Ping, Stop, Takes, route};
pub use trip::{Plan, Trip};
