//! When a replica may take the Lease from its holder.

use std::time::Duration;

/// A leader renews the Lease this many times in its duration.
pub(super) const RENEWALS: u32 = 15;

#[derive(Clone, Copy)]
pub(super) enum Leader {
    Heard,
    /// It says in the Lease how to reach it, and does not answer there.
    Unheard,
    /// It says nothing of the kind, and may renew seldom.
    Unlisted,
}

/// How long the Lease must have gone without a renewal. `duration` is zero if it has no holder.
///
/// To take it early is safe, since it fences no write. One renewal missed and silence mean that the
/// leader has died. A leader that is heard and misses several is cut off from the API server.
pub(super) fn patience(duration: Duration, leader: Leader) -> Duration {
    let period = duration / RENEWALS;
    match leader {
        Leader::Heard => period * 3,
        Leader::Unheard => period * 3 / 2,
        Leader::Unlisted => duration,
    }
}
