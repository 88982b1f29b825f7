//! What an operator is shown. `muster status`, `muster describe` and the page all draw on this.
//!
//! Everything is worked out from one [`Snapshot`], and nothing here does I/O.

mod activity;
mod answered;
mod attention;
mod describe;
mod endings;
mod layout;
mod rule_effects;
mod search;
mod serving;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;

pub use activity::{Activity, Point};
pub use answered::{Answered, Printed, Transcript};
pub use attention::{Concern, Severity};
pub use describe::{Description, EventRow};
pub use endings::{Ended, Ending, Endings};
pub use layout::Layout;
pub use search::Search;
pub use snapshot::Snapshot;
pub use status::{FleetRow, Report, States};
