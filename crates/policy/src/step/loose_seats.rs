//! Notices requests that miss while a buffer of seats is full, as parties do when the free seats
//! are scattered.

use std::time::{Duration, Instant};

use crate::{Situation, Verdict};

/// One miss can be late news from before the buffer filled.
const FEWEST_MISSES: u64 = 2;
/// How long after the last miss they are still spoken of.
const LINGER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct LooseSeats {
    /// All misses as of the last step, if the buffer was full then.
    misses_before: Option<u64>,
    recent_misses: u64,
    last_miss: Option<Instant>,
}

impl LooseSeats {
    /// Until when to say that misses go on beside a full buffer, if they do.
    pub fn missed_until(
        &mut self,
        verdict: &Verdict,
        situation: &Situation,
        now: Instant,
    ) -> Option<Instant> {
        if !verdict.has_loose_seats {
            *self = Self::default();
            return None;
        }
        if self.last_miss.is_some_and(|last| last + LINGER <= now) {
            self.recent_misses = 0;
        }
        let misses = situation.knowledge.misses;
        let new_misses = misses.saturating_sub(self.misses_before.replace(misses)?);
        if new_misses > 0 {
            self.recent_misses = self.recent_misses.saturating_add(new_misses);
            self.last_miss = Some(now);
        }
        self.last_miss.filter(|_| self.recent_misses >= FEWEST_MISSES).map(|last| last + LINGER)
    }
}
