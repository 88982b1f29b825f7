//! Corrects the Adaptive policy's formula by the misses that follow from it.
//!
//! The formula does not know that a Fleet shrinks late, nor all the ways in which demand can be
//! uneven. So the miss rate that it is given is eased while too few requests miss, and tightened
//! while too many do.

use muster_model::Text;

use crate::{Entry, Need, Tuning, learn::Totals};

/// The share of the stated miss rate to aim for, which leaves some for surprises.
const AIM: f64 = 0.85;
/// Since a Fleet shrinks late, the formula alone gives about half the misses it is asked for.
const FIRST_LENIENCY: f64 = 1.7;
/// How far one typical run of misses moves the logarithm of the leniency.
const GAIN: f64 = 0.15;
/// The bounds on that logarithm: from about a fiftieth of the miss rate to twelve times it.
const STRICTEST: f64 = -4.5;
const EASIEST: f64 = 2.0;
/// A surge is no fault of the margin, so misses count only for this many runs at once, and then up
/// to this many times the stated rate.
const MOST_RUNS: f64 = 4.0;
const MOST_RATE: f64 = 10.0;

#[derive(Default)]
pub(super) struct Calibration {
    log_leniency: f64,
    first_size: Option<i32>,
    /// The idle servers that the last step asked for.
    pub last_idle: i128,
    /// The totals at the last step, if the formula alone decided it.
    before: Option<Totals>,
    /// The entry that they are of. Another may count other units.
    entry: Text,
    /// Recent misses, in runs.
    recent_runs: f64,
}

impl Calibration {
    /// `size` is the Fleet's now.
    pub fn tuning(&mut self, size: i32) -> Tuning {
        let leniency = FIRST_LENIENCY * self.log_leniency.exp();
        Tuning { leniency, first_size: *self.first_size.get_or_insert(size), least_idle: 0 }
    }

    /// What happens from now on is not the formula's doing.
    pub fn pause(&mut self) {
        self.before = None;
    }

    pub fn observe(&mut self, need: Option<&Need>, entry: &Entry) {
        if self.entry != entry.label {
            self.entry = entry.label.clone();
            self.pause();
        }
        self.last_idle = need.map_or(0, |need| need.idle);
        let Some(need) = need.filter(|need| need.is_from_formula) else { return self.pause() };
        let totals = need.forecast.totals;
        let Some(before) = self.before.replace(totals) else { return };
        // Misses come in runs, each a fraction of a standard deviation of the demand.
        let run = (need.forecast.variance.sqrt() / 2.0).max(1.0);
        let allowed = need.miss_rate * (totals.taken - before.taken).max(0.0) / run;
        self.recent_runs = (self.recent_runs - MOST_RATE * allowed).max(0.0);
        let missed =
            ((totals.missed - before.missed) / run).min(MOST_RUNS - self.recent_runs).max(0.0);
        self.recent_runs += missed;
        let moved = self.log_leniency + GAIN * (AIM * allowed - missed);
        self.log_leniency = moved.clamp(STRICTEST, EASIEST);
    }
}
