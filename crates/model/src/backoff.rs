//! The pauses between tries of something that keeps failing.

use std::time::Duration;

/// Each pause is twice the one before, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    latest: Option<Duration>,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, latest: None }
    }

    /// Notes a failure, and returns the pause after it.
    pub fn fail(&mut self) -> Duration {
        let pause = self.latest.map_or(self.first, |latest| latest.saturating_mul(2));
        *self.latest.insert(pause.min(self.longest))
    }

    pub fn has_failed(&self) -> bool {
        self.latest.is_some()
    }

    pub fn reset(&mut self) {
        self.latest = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit_and_begin_anew() {
        let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(9));
        assert_eq!([(); 5].map(|()| backoff.fail().as_secs()), [2, 4, 8, 9, 9]);
        backoff.reset();
        assert_eq!((backoff.has_failed(), backoff.fail().as_secs()), (false, 2));
    }
}
