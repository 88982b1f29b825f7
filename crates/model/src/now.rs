//! The time, as an argument.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// One moment by two clocks: waits are measured by `instant`, and the calendar by `time`.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub time: Timestamp,
}

impl Now {
    /// The real time. Only a service's edge reads it.
    pub fn read() -> Self {
        Self { instant: Instant::now(), time: Timestamp::now() }
    }

    pub fn before(self, elapsed: Duration) -> Self {
        let time = self.time.saturating_sub(elapsed).unwrap_or(self.time);
        Self { instant: self.instant.checked_sub(elapsed).unwrap_or(self.instant), time }
    }

    pub fn after(self, elapsed: Duration) -> Self {
        let time = self.time.saturating_add(elapsed).unwrap_or(self.time);
        Self { instant: self.instant + elapsed, time }
    }
}
