//! How many Events one object may have, by client-go's figures: 25 at once, and then one every five
//! minutes. Each reason has its own ration, so that routine Events cannot crowd out a warning.

use std::{
    mem,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use muster_model::Uid;

const BURST: u32 = 25;
const REFILL: Duration = Duration::from_secs(300);
/// At least this many of the latest rations are remembered, and at most twice as many.
const REMEMBERED: usize = 4096;

/// Holds the time at which each ration is whole again.
#[derive(Default)]
pub(super) struct Rations {
    recent: HashMap<(Uid, &'static str), Instant>,
    older: HashMap<(Uid, &'static str), Instant>,
}

impl Rations {
    pub fn take(&mut self, subject: &Uid, reason: &'static str, now: Instant) -> bool {
        if self.recent.len() >= REMEMBERED {
            self.older = mem::take(&mut self.recent);
        }
        let ration = self.recent.entry((subject.clone(), reason));
        let whole_at = ration.or_insert_with_key(|key| self.older.remove(key).unwrap_or(now));
        let after_this = now.max(*whole_at) + REFILL;
        let is_allowed = after_this <= now + REFILL * BURST;
        if is_allowed {
            *whole_at = after_this;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_has_25_events_of_a_reason_and_then_one_every_five_minutes() {
        let (mut rations, start) = (Rations::default(), Instant::now());
        let mut flood = |uid: &str, reason, seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..100).filter(|_| rations.take(&uid.into(), reason, now)).count()
        };
        assert_eq!(flood("a", "Allocated", 0), 25);
        assert_eq!(flood("a", "ActionSkipped", 0), 25);
        (0..REMEMBERED).for_each(|other| assert_eq!(flood(&other.to_string(), "Allocated", 0), 25));
        assert_eq!(flood("a", "Allocated", 299), 0);
        assert_eq!(flood("a", "Allocated", 600), 2);
    }
}
