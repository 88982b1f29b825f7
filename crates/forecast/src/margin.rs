//! Corrects the formula by the misses that follow from it.
//!
//! The formula does not know that a Fleet shrinks late, nor all the ways in which demand can be
//! uneven. So the miss rate that it is given is eased while too few requests miss, and tightened
//! while too many do.

use crate::{Basis, Forecast, Totals};

/// The share of the stated miss rate to aim for, which leaves some for surprises.
const AIM: f64 = 0.85;
/// The most that the logarithm of the miss rate is moved, either way.
const FURTHEST: f64 = 4.0;
/// A surge is no fault of the margin, so misses count only for this many runs at once, and then up
/// to this many times the stated rate.
const MOST_RUNS: f64 = 4.0;
const MOST_RATE: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Margin {
    log_ease: f64,
    /// The totals at the last step, if the formula alone decided it.
    before: Option<Totals>,
    recent_runs: f64,
}

impl Margin {
    /// What was learnt at a settled rate does not ease a guess.
    pub fn units_for(&self, forecast: &Forecast, miss_rate: f64) -> i128 {
        let is_sure = forecast.basis == Basis::SettledRate;
        let log_ease = if is_sure { self.log_ease } else { self.log_ease.min(0.0) };
        forecast.units_for((miss_rate * log_ease.exp()).min(0.5))
    }

    /// What happens from now on is not the formula's doing.
    pub fn pause(&mut self) {
        self.before = None;
    }

    pub fn observe(&mut self, forecast: &Forecast, miss_rate: f64) {
        let totals = forecast.totals;
        let Some(before) = self.before.replace(totals) else { return };
        // Misses come in runs, each a fraction of a standard deviation of the demand.
        let run = (forecast.spread().sqrt() / 2.0).max(1.0);
        let allowed = miss_rate * (totals.taken - before.taken).max(0.0) / run;
        self.recent_runs = (self.recent_runs - MOST_RATE * allowed).max(0.0);
        let missed =
            ((totals.missed - before.missed) / run).min(MOST_RUNS - self.recent_runs).max(0.0);
        self.recent_runs += missed;
        let moved = self.log_ease + forecast.parameters.margin_gain * (AIM * allowed - missed);
        self.log_ease = moved.clamp(-FURTHEST, FURTHEST);
    }
}
