//! The autoscaler service.
//!
//! `world` holds what the watches have seen. On the leader, each FleetScaler has a `worker` that
//! is woken when its Fleet's part of the world changes. `review` answers stock FleetAutoscalers on
//! every replica.

mod crd;
mod demand;
mod flags;
mod metrics;
mod review;
mod run;
mod service;
mod status;
mod webhooks;
mod worker;
mod world;

pub use flags::Flags;
pub use run::run;
pub use service::Autoscaler;
