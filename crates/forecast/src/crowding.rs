//! Whether starts are slow by themselves, or because there are many.
//!
//! On busy nodes a larger buffer makes each start longer, and longer starts would call for a larger
//! buffer. So in a shortage a longer start is believed only up to a limit. Starts are judged in rounds, and
//! the limit rises for what crowding would not do: when fewer of them end each second, or when a trial
//! with more of them leaves each as quick.

use crate::Parameters;

/// A round has at least this many starts, and lasts longer than one takes.
const FEWEST_STARTS: f64 = 8.0;
/// The limit begins at this many times the usual start, and a trial raises it by as much.
const STEP: f64 = 1.5;
/// The rounds of a trial, and those that pass before the first and after one that failed.
const TRIAL: u32 = 2;
const REST: u32 = 4;
/// A higher pace takes the place of a lower one by at most this factor in each round.
const FORGETTING: f64 = 1.02;

/// How the Fleet stands as a start ends.
#[derive(Clone, Copy)]
pub(crate) struct Want {
    pub is_short: bool,
    pub has_waiters: bool,
}

/// It lasts for one shortage. Times are in seconds.
pub(crate) struct Crowding {
    pub limit: f64,
    /// Where it began, or where the pace last put it.
    least: f64,
    /// The mean start before the trial that is under way.
    before_trial: Option<f64>,
    /// Until the trial or the rest ends.
    rounds_left: u32,
    /// The starts that ended each second: in the first round, or when that last fell.
    usual_pace: Option<f64>,
    /// Of this round.
    began: f64,
    starts: f64,
    took: f64,
}

impl Crowding {
    pub fn new(usual: f64, began: f64) -> Self {
        let (limit, rounds_left) = (STEP * usual, REST);
        Self {
            limit,
            least: limit,
            before_trial: None,
            rounds_left,
            usual_pace: None,
            began,
            starts: 0.0,
            took: 0.0,
        }
    }

    /// Requests that wait add to the starts by themselves, so with any there is no haste.
    pub fn add(
        &mut self,
        took: f64,
        Want { is_short, has_waiters }: Want,
        parameters: &Parameters,
        now: f64,
    ) {
        (self.starts, self.took) = (self.starts + 1.0, self.took + took);
        let (mean, lasted) = (self.took / self.starts, now - self.began);
        if self.starts < FEWEST_STARTS || lasted <= mean {
            return;
        }
        let (pace, change) = (self.starts / lasted, parameters.least_change);
        (self.starts, self.took, self.began) = (0.0, 0.0, now);
        let usual = self.usual_pace.unwrap_or(pace);
        self.usual_pace = Some(usual.max(pace.min(usual * FORGETTING)));
        self.rounds_left = self.rounds_left.saturating_sub(1);
        let is_held = is_short && mean > self.limit;
        if is_held && !has_waiters && pace < usual / STEP {
            (self.limit, self.usual_pace) =
                (mean.min(STEP * self.limit * usual / pace), Some(pace));
            (self.before_trial, self.rounds_left, self.least) = (None, 0, self.limit);
        } else if self.rounds_left == 0 {
            if self.before_trial.take().is_some_and(|before| mean > change * before) {
                // It goes back further than it came, since an earlier trial may have passed by chance.
                (self.limit, self.rounds_left) = (self.least.max(self.limit / (STEP * STEP)), REST);
            } else if is_held {
                (self.before_trial, self.rounds_left) = (Some(mean), TRIAL);
                self.limit *= STEP;
            }
        }
    }
}
