//! What the changes to a Fleet's servers say. Nothing here does I/O or reads a clock.
//!
//! A [`Tracker`] turns each change into one [`ServerEvent`], which is all that the allocator, the
//! autoscaler and the report know of a server's life. From those, [`Starts`] names the few pods that
//! are worth reading, and gives each Fleet a [`Diagnosis`].

mod diagnosis;
mod events;
mod playability;
mod start_times;
mod starts;
#[cfg(test)]
mod tests;

pub use diagnosis::{Diagnosis, Trouble, why_stuck};
pub use events::{Happened, ServerEvent, StartTime, Tracker};
pub use playability::Playability;
pub use start_times::StartTimes;
pub use starts::Starts;
