//! How unevenly demand comes.
//!
//! Burstiness is a count's variance over its mean: 1 when requests come independently, and about
//! `n` when they come `n` at a time. It is measured from the differences between neighbouring
//! counts, so that a change in the rate disturbs only a few samples.

use serde::{Deserialize, Serialize};

/// A start-up time is counted in this many parts.
pub(super) const PARTS: usize = 4;
/// How many samples the mean is over, at first and in the end.
const FIRST_WEIGHT: f64 = 24.0;
const LAST_WEIGHT: f64 = 250.0;
/// One sample counts for at most this many times the mean.
const MOST_EFFECT: f64 = 9.0;
const HIGHEST: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Burstiness {
    /// Over a part of a start-up time.
    pub short: f64,
    /// Over a whole one.
    pub long: f64,
}

#[derive(Default)]
pub(super) struct Bursts {
    /// The counts of the last two start-up times, newest last.
    parts: [f64; 2 * PARTS],
    seen: usize,
    short: Mean,
    long: Mean,
}

struct Mean {
    value: f64,
    weight: f64,
}

impl Default for Mean {
    fn default() -> Self {
        Self { value: 1.0, weight: FIRST_WEIGHT }
    }
}

impl Bursts {
    pub fn add_part(&mut self, count: f64) {
        self.parts.rotate_left(1);
        self.parts[2 * PARTS - 1] = count;
        self.seen += 1;
        if self.seen > 1 {
            self.short.compare(self.parts[2 * PARTS - 2], count, 1.0);
        }
        if self.seen >= 2 * PARTS {
            let (earlier, later) = self.parts.split_at(PARTS);
            self.long.compare(earlier.iter().sum(), later.iter().sum(), 1.0 / PARTS as f64);
        }
    }

    /// Demand that is steadier than chance is not relied on to stay so. And a burst that falls
    /// within a part must be served, even if every start-up time has the same number of them.
    pub fn burstiness(&self) -> Burstiness {
        let short = self.short.value.max(1.0);
        Burstiness { short, long: self.long.value.max(short / PARTS as f64).max(1.0) }
    }

    /// Takes figures from an earlier process, unless this one has its own.
    pub fn recall(&mut self, Burstiness { short, long }: Burstiness) {
        if self.seen < 2 * PARTS {
            self.short.value = short.clamp(1.0, HIGHEST);
            self.long.value = long.clamp(1.0, HIGHEST);
        }
    }
}

impl Mean {
    /// `share` is how much of the sample is new, and not in those before it.
    fn compare(&mut self, one: f64, next: f64, share: f64) {
        if one + next < 1.0 {
            return;
        }
        let sample = (one - next).powi(2) / (one + next);
        let sample = sample.min(MOST_EFFECT * self.value.max(1.0)).min(HIGHEST);
        self.weight = (self.weight + share).min(LAST_WEIGHT);
        self.value += share * (sample - self.value) / self.weight;
    }
}
