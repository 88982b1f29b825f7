//! The autoscaler service.
//!
//! `world` holds what the watches have seen, in a `site` for each Fleet. On the leader, each
//! FleetScaler has a `worker` that is woken when its site changes. `review` answers stock
//! FleetAutoscalers on every replica. Both leave all deciding to the step of `muster-policy`.

mod bell;
mod crd;
mod demand;
mod flags;
mod metrics;
mod reporter;
mod review;
mod review_pace;
mod run;
mod service;
mod site;
mod webhooks;
mod worker;
mod world;

pub use flags::Flags;
pub use metrics::METRICS;
pub use run::run;
pub use service::Autoscaler;
