//! The autoscaler service.
//!
//! `world` holds what the watches have seen, in a `fleet_state` for each Fleet. On the leader, each
//! FleetScaler has a `worker` that is woken when its fleet_state changes. `review` answers stock
//! FleetAutoscalers on every replica. Both leave all deciding to the step of `muster-policy`.

mod demand;
mod flags;
mod fleet_state;
mod metrics;
mod overflow;
mod reporter;
mod review;
mod review_pace;
mod run;
mod service;
mod view;
mod wakeup;
mod webhooks;
mod worker;
mod world;

pub use flags::Flags;
pub use metrics::METRICS;
pub use run::run;
pub use service::Autoscaler;
