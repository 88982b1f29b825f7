//! How large a Fleet should be. Nothing here does I/O or reads a clock.
//!
//! All scaling is one function, [`Scaling::step`]: an [`Observation`] and the time go in, and a
//! size, an [`Evaluation`] and the next wake-up come out. The controller, the webhook and the replay
//! differ only in where they get the first and what they do with the rest.
//!
//! Within it, a scaler's spec is checked once, into a [`Plan`], whose [`Policy`] turns a
//! [`Situation`] into a [`Decision`]. A [`Learner`] measures a Fleet for the Adaptive policy.

mod adaptive;
mod amount;
mod buffer;
mod capacity;
mod cron;
mod overflow;
mod plan;
mod policy;
mod removal;
mod schedule;
mod step;
mod verdict;
mod webhook;

pub use amount::Amount;
pub use buffer::Buffer;
pub use muster_forecast::{Delays, Knowledge, Learner, Parameters, Unit};
pub use muster_model::Now;
pub use overflow::{Member, Share, Why};
pub use plan::{Plan, ScaleDown};
pub use policy::{Decision, Entry, Policy, WebhookAnswer};
pub use removal::removal_order;
pub use step::{
    Answers, Asker, Cache, Evaluation, Heard, Notice, Observation, Resize, Scaling, SizedFleet,
    Sizing, Step, Written,
};
pub use verdict::{Bound, Need, Situation, Tuning, Verdict};
pub use webhook::Webhook;

/// Text that is set: Agones writes an unset string as an empty one.
fn set(text: &Option<muster_model::Text>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
