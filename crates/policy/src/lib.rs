//! How large a Fleet should be. Nothing here does I/O or reads a clock.
//!
//! A scaler's spec is checked once, into a [`Plan`]. Its [`Policy`] turns a [`Situation`] into a
//! [`Decision`], and a [`Damper`] then says how much of a shrink may happen now.

mod amount;
mod buffer;
mod capacity;
mod cron;
mod damper;
mod plan;
mod removal;
mod schedule;
mod verdict;
mod webhook;

pub use amount::Amount;
pub use buffer::Buffer;
pub use damper::{Damped, Damper};
pub use plan::{Answer, Decision, Entry, Plan, Policy, ScaleDown};
pub use removal::removal_order;
pub use verdict::{Bound, Situation, Verdict};
pub use webhook::Webhook;

/// Text that is set: Agones writes an unset string as an empty one.
fn set(text: &Option<muster_model::Text>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
