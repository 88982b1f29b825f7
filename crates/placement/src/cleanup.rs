//! Gets back what a cluster may have granted under a stand-in key, which no caller knows.
//!
//! A grant under a caller's own key is never cleaned up: a retry on any replica may have been told of it.

use std::time::{Duration, Instant};

use crate::Stranding;

const TRY_EVERY: Duration = Duration::from_secs(1);
const TRY_FOR: Duration = Duration::from_secs(15 * 60);
/// A cluster that has come back may get to the release before the call that it is for.
const MOST_UNKNOWN: u32 = 5;

pub struct Cleanup {
    unknowns_left: u32,
    ends: Instant,
}

/// What came of a release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Released {
    Yes,
    UnknownKey,
    /// The cluster will never release it.
    Refused,
    Unanswered,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    TryAgain { after: Duration },
    Recovered,
    NothingThere,
    GiveUp,
}

impl Cleanup {
    pub fn new(stranding: Stranding, now: Instant) -> Self {
        let unknowns_left = if stranding == Stranding::Possible { MOST_UNKNOWN } else { 1 };
        Self { unknowns_left, ends: now + TRY_FOR }
    }

    pub fn step(&mut self, released: Released, now: Instant) -> Next {
        self.unknowns_left -= u32::from(released == Released::UnknownKey);
        match released {
            Released::Yes => Next::Recovered,
            Released::Refused => Next::GiveUp,
            _ if self.unknowns_left == 0 => Next::NothingThere,
            _ if now >= self.ends => Next::GiveUp,
            Released::UnknownKey | Released::Unanswered => Next::TryAgain { after: TRY_EVERY },
        }
    }
}
