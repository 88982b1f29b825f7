//! Demand that keeps outrunning what is planned for it: batches, clumps, and bursts with pauses between them.
//!
//! A rate is huge in a burst and nothing after it, so a plan that follows the rate comes too late each
//! time. Each such peak is noted. If they add up to more than may be missed, the Fleet stays large
//! enough for the next. That holds for each stock: Ready servers, and nodes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::Parameters;

const REMEMBERED: usize = 24;
/// The last so many say what a peak is usually like.
const HABIT: usize = 8;
/// The largest peak counts for at most this many times the second largest.
const LARGEST_OVER_NEXT: f64 = 1.2;
/// Peaks are alike if none is this many times another.
const ALIKE: f64 = 1.5;
/// A peak that is this many times smaller is no sign that the large ones go on.
const LARGE_OVER_SMALL: f64 = 3.0;

#[derive(Default)]
pub(crate) struct Peaks {
    under_way: Option<Peak>,
    /// Newest first.
    recent: VecDeque<Peak>,
    /// With when the last large peak came.
    rhythm: Option<(Rhythm, f64)>,
    is_overdue: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Peak {
    /// The stock that it took, the part of that which came with it, and how far that was beyond the plan.
    pub need: f64,
    pub rise: f64,
    pub excess: f64,
    /// When it was last going on, and all that had been asked for by then.
    pub seconds: f64,
    pub total: f64,
}

/// Peaks that keep coming.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rhythm {
    /// The most that one should be expected to take.
    pub peak: f64,
    pub per_second: f64,
    pub longest_pause_seconds: f64,
    /// The share of all demand that the plan alone would miss. A memory without it is of batches, which are all of it.
    #[serde(default = "all")]
    pub share: f64,
}

fn all() -> f64 {
    1.0
}

impl Peaks {
    /// How demand stands now, which is part of a peak if it has any excess.
    pub fn see(&mut self, now: Peak, parameters: &Parameters) {
        if now.excess > 0.0 {
            let so_far = self.under_way.unwrap_or(now);
            let (need, excess) = (now.need.max(so_far.need), now.excess.max(so_far.excess));
            self.under_way = Some(Peak { need, rise: now.rise.max(so_far.rise), excess, ..now });
        } else if let Some(peak) = self.under_way.take() {
            self.recent.truncate(REMEMBERED - 1);
            self.recent.push_front(peak);
            self.sum_up();
        }
        let is_old = |seconds: f64| now.seconds - seconds > parameters.longest_pause;
        match self.rhythm {
            Some((_, last)) if is_old(last) => {
                self.recent.retain(|peak| peak.seconds > last);
                self.sum_up();
            }
            None => self.recent.retain(|peak| !is_old(peak.seconds)),
            Some((rhythm, last)) => {
                self.is_overdue = now.seconds - last
                    > parameters.pauses_until_over * rhythm.longest_pause_seconds;
            }
        }
    }

    fn sum_up(&mut self) {
        let two_largest = |of: fn(&Peak) -> f64| {
            self.recent
                .iter()
                .map(of)
                .fold([0.0_f64; 2], |[a, b], one| [a.max(one), b.max(one.min(a))])
        };
        let [needs, rises, excesses] =
            [two_largest(|p| p.need), two_largest(|p| p.rise), two_largest(|p| p.excess)];
        let is_large = |peak: &&Peak| peak.rise >= rises[1] / LARGE_OVER_SMALL;
        let large = Vec::from_iter(self.recent.iter().filter(is_large).map(|peak| peak.seconds));
        let pauses = large.iter().zip(large.iter().skip(1)).map(|(later, earlier)| later - earlier);
        // The largest may have been a surge, which will not come again.
        let excess = self.recent.iter().map(|peak| peak.excess).sum::<f64>() - excesses[0];
        let ends = self.recent.front().zip(self.recent.back());
        let rhythm =
            pauses.reduce(f64::max).zip(ends).map(|(longest_pause_seconds, (last, first))| {
                Rhythm {
                    peak: needs[0].min(LARGEST_OVER_NEXT * needs[1]),
                    per_second: (last.total - first.total)
                        / (last.seconds - first.seconds).max(1.0),
                    longest_pause_seconds,
                    share: (excess / (last.total - first.total).max(1.0)).min(1.0),
                }
            });
        (self.rhythm, self.is_overdue) = (rhythm.zip(large.first().copied()), false);
    }

    /// The size of the smallest of the last few. A surge makes peaks too, but ones that grow.
    pub fn habitual(&self) -> Option<f64> {
        self.rhythm()?;
        self.recent.iter().take(HABIT).map(|peak| peak.need).reduce(f64::min)
    }

    /// Whether the last several were of about one size. One may differ, since a peak that empties the Fleet is partly a guess.
    pub fn are_alike(&self) -> bool {
        let least = self.habitual().filter(|_| self.recent.len() >= HABIT);
        let larger = |least: f64| {
            self.recent.iter().take(HABIT).filter(|peak| peak.need > ALIKE * least).count()
        };
        least.is_some_and(|least| larger(least) <= 1)
    }

    pub fn rhythm(&self) -> Option<Rhythm> {
        self.rhythm.filter(|_| !self.is_overdue).map(|(rhythm, _)| rhythm)
    }

    /// Takes that of an earlier process as if two such peaks had just come, unless this one has seen any.
    pub fn recall(&mut self, rhythm: Rhythm, seconds: f64, total: f64) {
        let (need, pause) =
            (rhythm.peak.clamp(0.0, 1e9), rhythm.longest_pause_seconds.clamp(0.0, 1e4));
        let asked = (rhythm.per_second * pause).clamp(1.0, 1e12);
        let last =
            Peak { need, rise: need, excess: rhythm.share.clamp(0.0, 1.0) * asked, seconds, total };
        if self.recent.is_empty() {
            self.recent
                .extend([last, Peak { seconds: seconds - pause, total: total - asked, ..last }]);
            self.sum_up();
        }
    }
}
