//! How much more will be in use by the time that a node which is ordered now has come.
//!
//! A match that ends makes room on its node, so nodes are needed only for growth. As much is expected in
//! the next wait as there was in the last, counting what was refused. That follows a launch with no
//! overshoot, and orders no more for a short, steep rise than it brought.

use std::collections::VecDeque;

use crate::{Parameters, slot::Slot};

/// In seconds, as is how long the samples are kept.
const SAMPLE_EVERY: f64 = 5.0;
const KEPT: f64 = 1800.0;
/// The last of so many parts of a wait shows whether growth goes on.
const PARTS: f64 = 3.0;

#[derive(Default)]
pub(crate) struct Growth {
    /// Oldest first.
    samples: VecDeque<Sample>,
    now: Sample,
}

/// All but `in_use` are totals.
#[derive(Clone, Copy, Default)]
struct Sample {
    seconds: f64,
    in_use: f64,
    served: f64,
    first_misses: f64,
    /// Any of these may be a retry, or a guess.
    other_misses: f64,
}

impl Growth {
    /// `guessed` is the demand that went unheard.
    pub fn add(&mut self, slot: &Slot, guessed: f64, seconds: f64) {
        let Sample { served, first_misses, other_misses, .. } = self.now;
        self.now = Sample {
            seconds,
            in_use: slot.in_use,
            served: served + slot.taken + slot.taken_late,
            first_misses: first_misses + slot.first_misses,
            other_misses: other_misses + slot.missed - slot.first_misses + guessed,
        };
        if self.samples.back().is_none_or(|last| seconds - last.seconds >= SAMPLE_EVERY) {
            self.samples.push_back(self.now);
            while self.samples.pop_front_if(|first| seconds - first.seconds > KEPT).is_some() {}
        }
    }

    pub fn in_use(&self) -> f64 {
        self.now.in_use
    }

    /// The mean and the variance of the growth over `wait`. What was refused counts only if that was
    /// `for_want_of_nodes`.
    pub fn over(&self, wait: f64, for_want_of_nodes: bool, parameters: &Parameters) -> (f64, f64) {
        let share = if for_want_of_nodes { parameters.refused_again } else { 0.0 };
        let [whole, lately] =
            [wait, wait / PARTS].map(|wait| Change::new(self.ago(wait), self.now, parameters));
        // A rise that has ended is not expected again.
        let grown = whole.with(share).min(PARTS * lately.with(share)) - whole.variance.sqrt();
        (grown.max(0.0), whole.variance * parameters.unmet_by_free_room)
    }

    /// What would be in use had nothing been refused in the last `wait`; that time's growth; and by how much
    /// that was more than the growth before it foretold.
    pub fn beyond_the_plan(&self, wait: f64, parameters: &Parameters) -> [f64; 3] {
        let (then, before) = (self.ago(wait), self.ago(2.0 * wait));
        let (last, earlier) =
            (Change::new(then, self.now, parameters), Change::new(before, then, parameters));
        let chance = parameters.covered_deviations * earlier.variance.sqrt() + parameters.few;
        let foretold = earlier.with(parameters.refused_again).max(0.0) + chance;
        [self.now.in_use + last.refused, last.with(1.0), last.with(1.0) - foretold]
    }

    fn ago(&self, seconds: f64) -> Sample {
        let position = self.samples.partition_point(|one| one.seconds < self.now.seconds - seconds);
        *self.samples.get(position.saturating_sub(1)).unwrap_or(&self.now)
    }
}

/// From one sample to a later one.
struct Change {
    in_use: f64,
    /// Those that would still be in use, had they been served.
    refused: f64,
    variance: f64,
}

impl Change {
    fn new(then: Sample, now: Sample, parameters: &Parameters) -> Self {
        let served = now.served - then.served;
        let most = parameters.most_growth * (now.in_use + parameters.few);
        let refused =
            now.first_misses - then.first_misses + most.min(now.other_misses - then.other_misses);
        let lasting = if served > now.in_use { now.in_use / served } else { 1.0 };
        Self {
            in_use: now.in_use - then.in_use,
            refused: refused * lasting,
            variance: 2.0 * served.min(now.in_use),
        }
    }

    fn with(&self, share_of_refused: f64) -> f64 {
        self.in_use + share_of_refused * self.refused
    }
}
