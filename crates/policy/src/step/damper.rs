//! Lets a Fleet grow at once and shrink with care.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::{Amount, Plan, verdict::ceil_div};

/// A dip shorter than this never shrinks a Fleet. A waiter that has just picked its server makes
/// one: it no longer waits, and its server is not yet Allocated.
const SHORTEST_DIP: Duration = Duration::from_secs(1);

/// What one scaler has to remember between evaluations.
#[derive(Default)]
pub(super) struct Damper {
    last_target: Option<i32>,
    /// Earlier targets and when each ended, largest and oldest first.
    highs: VecDeque<(i32, Instant)>,
    /// Shrinking happens on a beat of one `sync`, counted from here.
    beat: Option<Instant>,
    /// When the shrink that is wanted may happen.
    due: Option<Instant>,
    /// Whether a step may have been taken just before, so that the first must wait for the beat.
    is_wary: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Damped {
    pub replicas: i32,
    /// What keeps the size above the target, and when to look again.
    pub held: Option<(&'static str, Instant)>,
}

impl Damper {
    /// Starts the beat anew. With `at_once`, the next evaluation may shrink without waiting for it.
    pub fn plan_changed(&mut self, at_once: bool) {
        self.beat = None;
        self.due = None;
        self.is_wary = !at_once;
    }

    /// Forgets the targets seen, after a time in which there were none. As after a restart, the
    /// delay then runs in full.
    pub fn interrupt(&mut self) {
        self.last_target = None;
        self.due = None;
        self.highs.clear();
    }

    /// Sets when the next shrink may happen, for a target that has a beat of its own.
    pub fn allow_from(&mut self, due: Instant) {
        self.due = Some(due);
    }

    /// The size to have now. Call [`Self::shrunk`] once a smaller one is written.
    pub fn damp(&mut self, plan: &Plan, current: i32, target: i32, now: Instant) -> Damped {
        let high = self.highest(plan.scale_down.delay, current, target, now);
        let first = self.beat.is_none() && !(self.is_wary && plan.scale_down.max_step.is_some());
        let beat = *self.beat.get_or_insert(now);
        let delayed = high.map(|(_, until)| ("scaleDown.delay", until));
        let floor = high.map_or(target, |(high, _)| high);
        if target >= current {
            self.due = None;
            return Damped { replicas: target, held: None };
        }
        let due = *self.due.get_or_insert_with(|| {
            let beats =
                (now + SHORTEST_DIP - beat).as_nanos().div_ceil(plan.sync.as_nanos().max(1));
            if first { now } else { beat + plan.sync * u32::try_from(beats).unwrap_or(1) }
        });
        if floor >= current {
            return Damped { replicas: current, held: delayed };
        }
        if now < due {
            return Damped { replicas: current, held: Some(("the sync interval", due)) };
        }
        let step = match plan.scale_down.max_step {
            None => current.into(),
            Some(Amount::Count(count)) => count.into(),
            Some(Amount::Percent(percent)) => {
                ceil_div(i128::from(current) * i128::from(percent), 100)
            }
        };
        match i32::try_from(i128::from(current) - step) {
            Ok(replicas) if replicas > floor => {
                Damped { replicas, held: Some(("scaleDown.maxStep", now + plan.sync)) }
            }
            _ => Damped { replicas: floor, held: delayed },
        }
    }

    pub fn shrunk(&mut self, plan: &Plan, now: Instant) {
        self.beat = Some(now);
        self.due = Some(now + plan.sync);
    }

    /// The largest target above the present one within the delay, and when it drops out.
    fn highest(
        &mut self,
        delay: Duration,
        current: i32,
        target: i32,
        now: Instant,
    ) -> Option<(i32, Instant)> {
        let previous = self.last_target.replace(target).unwrap_or(current);
        while self.highs.pop_back_if(|(high, _)| *high <= target).is_some() {}
        if previous > target {
            self.highs.push_back((previous, now));
        }
        while self.highs.pop_front_if(|(_, ended)| *ended + delay <= now).is_some() {}
        self.highs.front().map(|(high, ended)| (*high, *ended + delay))
    }
}
