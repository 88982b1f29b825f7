//! The times at which demand rose faster than it could be followed.
//!
//! A surge is expected again a day later and a week later. One that has come on several days is expected
//! for three days after the last. If it comes again it is noted again, and if not it is forgotten. Slower
//! changes need no memory: the rate follows them.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use crate::{
    Parameters,
    maths::{Counts, Ring, is_beyond_chance},
    slot::{Moment, SLOTS},
};

/// In minutes, as are the next.
const DAY: i64 = 24 * 60;
/// A surge is expected this long either side of its time.
const SLACK: i64 = 5;
/// The most that are kept of one surge, and of all. The mildest go first.
const LONGEST: f64 = 10.0;
const MOST: usize = 256;

/// The players' zone is not known. Among them, these have every date on which many clocks change.
static ZONES: LazyLock<Vec<TimeZone>> = LazyLock::new(|| {
    let names = "America/New_York America/Los_Angeles America/Santiago Europe/Berlin Africa/Cairo \
        Asia/Jerusalem Australia/Sydney Pacific/Auckland";
    names.split(' ').filter_map(|name| TimeZone::get(name).ok()).collect()
});

#[derive(Default)]
pub(crate) struct Surges {
    /// By minutes since 1970.
    minutes: BTreeMap<i64, Surge>,
    /// For each slot: what was certainly asked for, what probably was, and the rate expected before it.
    seen: Counts,
    believed: Counts,
    expected: Ring,
    slots: usize,
    /// The last slot that is in `minutes`, so that none is counted twice.
    noted: usize,
    /// When the present surge began, and the rate before it.
    under_way: Option<(f64, f64)>,
}

/// Some time of a surge.
#[derive(Clone, Copy, Default)]
pub(crate) struct Surge {
    /// The highest, over a span.
    pub rate: f64,
    pub count: f64,
}

impl Surge {
    fn max(self, other: Self) -> Self {
        Self { rate: self.rate.max(other.rate), count: self.count.max(other.count) }
    }
}

fn minute_of(time: Timestamp, seconds_later: f64) -> i64 {
    (time.as_second() + seconds_later as i64).div_euclid(60)
}

impl Surges {
    /// Takes in a slot. In a small Fleet only several spans together can be told from chance.
    pub fn watch(
        &mut self,
        [seen, believed]: [f64; 2],
        expected: f64,
        noise: f64,
        parameters: &Parameters,
        now: Moment,
    ) {
        self.seen.push(seen);
        self.believed.push(believed);
        self.expected.push(expected);
        self.slots += 1;
        let rate = self.believed.last(SLOTS) / now.span;
        self.under_way.take_if(|(began, before)| {
            now.seconds - *began > 60.0 * LONGEST || rate < 1.5 * *before
        });
        let mut unnoted = usize::from(self.under_way.is_some());
        for spans in [1, 4] {
            let (slots, before) = (spans * SLOTS, self.expected.ago(spans * SLOTS));
            let (seen, expected) =
                (self.seen.last(slots), (before * now.span).max(1.0) * spans as f64);
            if self.under_way.is_none()
                && self.slots > slots + 3 * SLOTS
                && seen > 1.5 * expected
                && rate * now.span > 1.5 * expected / spans as f64
                && is_beyond_chance(seen, expected, noise * 1.25, parameters.surge)
            {
                self.under_way = Some((now.seconds, before.max(1.0 / now.span)));
                unnoted = slots.min(self.slots - self.noted);
            }
        }
        for back in 0..unnoted {
            let minute = minute_of(now.time, -now.span * (1.0 + back as f64 / SLOTS as f64));
            let so_far = self.minutes.get(&minute).map_or(0.0, |known| known.count);
            let count = self.believed.last(back + 1) - self.believed.last(back);
            self.note(minute, Surge { rate, count: so_far + count });
            self.noted = self.slots;
        }
        let oldest = minute_of(now.time, 0.0) - 8 * DAY;
        while let Some(entry) = self.minutes.first_entry().filter(|entry| *entry.key() < oldest) {
            entry.remove();
        }
    }

    pub fn note(&mut self, minute: i64, surge: Surge) {
        let known = self.minutes.entry(minute).or_default();
        *known = known.max(surge);
        if self.minutes.len() > MOST
            && let Some((mildest, _)) = self.minutes().min_by(|a, b| a.1.rate.total_cmp(&b.1.rate))
        {
            self.minutes.remove(&mildest);
        }
    }

    /// The highest rate that is due, and the most that it will take before new servers can come. With
    /// `is_whole`, what has come of it already is not left out.
    pub fn expected(
        &self,
        now: Timestamp,
        lead: f64,
        node_wait: Option<f64>,
        is_whole: bool,
    ) -> Surge {
        let horizon = lead + node_wait.unwrap_or_default();
        let (first, last) = (minute_of(now, 0.0) - SLACK, minute_of(now, horizon) + SLACK);
        let over = |minutes: Range<i64>| {
            let each = self.minutes.range(minutes).map(|(minute, surge)| {
                let following =
                    self.minutes.range(*minute..minute + (horizon / 60.0).ceil() as i64);
                let on_new_nodes =
                    node_wait.map_or(0.0, |_| following.map(|(_, surge)| surge.count).sum());
                Surge { rate: surge.rate, count: (surge.rate * lead).max(on_new_nodes) }
            });
            each.fold(Surge::default(), Surge::max)
        };
        let due = |back: i64| {
            let all = over(first - back..last - back + 1);
            // Once it has come, only what followed last time is still to come.
            let has_come = |(_, surge): &(&i64, &Surge)| 2.0 * surge.rate > all.rate;
            let today = self.minutes.range(first - 2 * SLACK..).find(has_come);
            let then = self.minutes.range(first - 2 * SLACK - back..=last - back).find(has_come);
            match today.zip(then).filter(|_| !is_whole) {
                Some(((today, _), (then, _))) if (today - then - back).abs() <= SLACK => {
                    over(first + SLACK - (today - then)..last - SLACK - (today - then) + 1)
                }
                _ => all,
            }
        };
        let days = [1, 2, 3, 4, 5, 6, 7].map(|days| {
            let back = days * DAY;
            if self.minutes.range(first - back - 60..=last - back + 60).next().is_none() {
                return Surge::default();
            }
            clock_changes(now, back).fold(due(back), |surge, change| surge.max(due(back - change)))
        });
        let has_come = |day: &&Surge| day.rate > 0.0;
        let habit =
            days[..3].iter().find(has_come).filter(|_| days.iter().filter(has_come).count() > 1);
        days[0].max(days[6]).max(habit.copied().unwrap_or_default())
    }

    pub fn minutes(&self) -> impl Iterator<Item = (i64, Surge)> {
        self.minutes.iter().map(|(minute, surge)| (*minute, *surge))
    }
}

/// By how many minutes some zones' clocks have been put forward in the last `minutes`.
fn clock_changes(now: Timestamp, minutes: i64) -> impl Iterator<Item = i64> {
    let then = now.checked_sub(SignedDuration::from_mins(minutes)).unwrap_or(now);
    let change =
        move |zone: &TimeZone| zone.to_offset(now).seconds() - zone.to_offset(then).seconds();
    ZONES.iter().map(move |zone| i64::from(change(zone) / 60)).filter(|change| *change != 0)
}
