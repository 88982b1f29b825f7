//! How long the answer to a review must last, since a review does not say when the next will come.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// Agones' default, which stands until a few reviews have come.
const FIRST_INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// Agones also asks between its syncs, as after an edit or a failure, so the longest of these counts.
const INTERVALS_KEPT: usize = 4;

#[derive(Default)]
pub(crate) struct ReviewPace {
    last: Option<Instant>,
    intervals: VecDeque<Duration>,
}

impl ReviewPace {
    /// Takes in a review, and returns the time to expect until the next.
    pub fn note_review(&mut self, now: Instant) -> Duration {
        let interval = self.last.replace(now).map_or(FIRST_INTERVAL, |last| now - last);
        self.intervals.truncate(INTERVALS_KEPT - 1);
        self.intervals.push_front(interval.min(LONGEST_INTERVAL));
        self.intervals.iter().copied().max().unwrap_or(FIRST_INTERVAL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expected(seconds: &[u64]) -> Vec<u64> {
        let (mut pace, start) = (ReviewPace::default(), Instant::now());
        let note = |second: &u64| pace.note_review(start + Duration::from_secs(*second)).as_secs();
        seconds.iter().map(note).collect()
    }

    #[test]
    fn an_early_review_does_not_shorten_the_interval_and_a_shorter_sync_does() {
        assert_eq!(expected(&[0, 60, 120, 121, 181]), [30, 60, 60, 60, 60]);
        assert_eq!(expected(&[0, 2, 4, 6, 8, 10]), [30, 30, 30, 30, 2, 2]);
    }
}
