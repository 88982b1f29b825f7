//! The times at which demand rose faster than it could be followed.
//!
//! A surge is expected again a day later and a week later, in UTC. One that has come on several days
//! is expected for three days after the last. If it comes again it is noted again, and if not it is
//! forgotten. Slower changes need no memory: the rate's trend has them.

use std::collections::BTreeMap;

use jiff::Timestamp;

const DAY: i64 = 24 * 60;
const WEEK: i64 = 7 * DAY;
/// A surge is expected this many minutes either side of its time.
const SLACK: i64 = 5;
/// The most minutes that are kept. The mildest go first.
const MOST: usize = 256;

/// The highest rate of each minute that surged, by minutes since 1970.
#[derive(Default)]
pub(super) struct Surges(BTreeMap<i64, f64>);

pub(super) fn minute_of(time: Timestamp, seconds_later: f64) -> i64 {
    (time.as_second() + seconds_later as i64).div_euclid(60)
}

impl Surges {
    pub fn note(&mut self, minute: i64, rate: f64) {
        let highest = self.0.entry(minute).or_default();
        *highest = highest.max(rate);
        if self.0.len() > MOST
            && let Some((mildest, _)) = self.minutes().min_by(|a, b| a.1.total_cmp(&b.1))
        {
            self.0.remove(&mildest);
        }
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        let oldest = minute_of(now, 0.0) - WEEK - SLACK;
        while let Some(entry) = self.0.first_entry().filter(|entry| *entry.key() < oldest) {
            entry.remove();
        }
    }

    /// The highest rate to expect within the next `lead` seconds; 0 if no surge is due.
    pub fn expected(&self, now: Timestamp, lead: f64) -> f64 {
        let (first, last) = (minute_of(now, 0.0) - SLACK, minute_of(now, lead) + SLACK);
        let [one, two, three, four, five, six, week] = [1, 2, 3, 4, 5, 6, 7].map(|days_ago| {
            let then = self.0.range(first - days_ago * DAY..=last - days_ago * DAY);
            then.fold(0.0, |highest: f64, (_, rate)| highest.max(*rate))
        });
        let days = [one, two, three, four, five, six, week].into_iter().filter(|rate| *rate > 0.0);
        let latest = [one, two, three].into_iter().find(|rate| *rate > 0.0);
        let habit = latest.filter(|_| days.count() > 1).unwrap_or(0.0);
        one.max(week).max(habit)
    }

    pub fn minutes(&self) -> impl Iterator<Item = (i64, f64)> {
        self.0.iter().map(|(minute, rate)| (*minute, *rate))
    }
}
