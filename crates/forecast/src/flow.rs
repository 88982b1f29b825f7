//! One kind of unit: the changes in a Fleet's room, cut into slots.

use std::time::{Duration, Instant};

use muster_model::Now;

use crate::{
    Forecast, Parameters,
    demand::Demand,
    slot::{Moment, SLOTS, Slot},
    start_up::StartUp,
    unit::Shift,
};

/// How long a first start is waited for before the Fleet may shrink without it, in seconds.
const LONGEST_LEARNING: f64 = 600.0;
/// How long room is distrusted after a miss beside it.
const DISTRUST: Duration = Duration::from_hours(1);
/// After this many empty slots in one go, the rest of the time is one slot.
const MOST_SLOTS: usize = 8 * SLOTS;

pub(crate) struct Flow {
    parameters: &'static Parameters,
    room: i64,
    pub in_use: i64,
    /// When it last went from no room to some.
    reopened: Option<Instant>,
    missed_beside_room: Option<Instant>,
    /// The units that wait now; the fewest that have in this slot; and those that are counted.
    waiting: f64,
    least_waiting: f64,
    counted_waiting: f64,
    began: Instant,
    /// The time up to which `slot` goes.
    clock: Instant,
    slot: Slot,
    pub demand: Demand,
}

impl Flow {
    pub fn new(room: i64, parameters: &'static Parameters, now: Now) -> Self {
        Self {
            parameters,
            room,
            in_use: 0,
            reopened: None,
            missed_beside_room: None,
            waiting: 0.0,
            least_waiting: 0.0,
            counted_waiting: 0.0,
            began: now.instant,
            clock: now.instant,
            slot: Slot::default(),
            demand: Demand::new(parameters),
        }
    }

    pub fn shift(&mut self, shift: Shift, span: f64, now: Now) {
        // This may be the first of a backlog, before which demand did not pause.
        if !matches!(shift, Shift::Scaled(units) if self.room.min(self.room + units) > 0) {
            self.advance(span, now);
        }
        let was_full = self.room <= 0;
        match shift {
            Shift::Taken(units) if self.has_just_reopened(now) => {
                self.room -= units;
                self.slot.taken_late += units as f64;
                self.waiting = (self.waiting - units as f64).max(0.0);
                self.least_waiting = self.least_waiting.min(self.waiting);
            }
            Shift::Taken(units) => {
                self.room -= units;
                self.slot.taken += units as f64;
                self.slot.ran_out += f64::from(self.room <= 0);
            }
            Shift::Returned(units) => {
                self.room += units;
                self.slot.returned += units as f64;
            }
            Shift::Lost(units) => {
                self.room -= units;
                self.slot.lost += units as f64;
                self.slot.lost_squared += (units as f64).powi(2);
            }
            Shift::Scaled(units) => self.room += units,
        }
        if was_full && self.room > 0 {
            self.reopened = Some(now.instant);
        }
    }

    /// A change that came late says nothing of the rate, and nor does the time without news before it.
    pub fn catch_up(&mut self, room_change: i64, now: Now) {
        self.room += room_change;
        self.clock = self.clock.max(now.instant);
    }

    pub fn hear_misses(&mut self, missed: f64, are_first: bool, span: f64, now: Now) {
        if self.room <= 0 || self.has_just_reopened(now) {
            self.advance(span, now);
            self.slot.missed += missed;
            self.slot.first_misses += if are_first { missed } else { 0.0 };
        } else {
            self.missed_beside_room = Some(now.instant);
        }
    }

    pub fn hear_waiting(&mut self, waiting: f64, span: f64, now: Now) {
        if self.room <= 0 {
            self.advance(span, now);
        }
        self.waiting = waiting;
        self.least_waiting = self.least_waiting.min(waiting);
    }

    /// Room that stays untaken means less demand only for as long as the watch was working, which is
    /// until `silence` ago.
    pub fn forecast(
        &mut self,
        start_up: &StartUp,
        is_starting: bool,
        [lag, silence]: [Duration; 2],
        now: Now,
    ) -> Forecast {
        let span = start_up.span();
        self.advance(span, if self.room > 0 { now.before(silence) } else { now });
        let moment = self.moment(span, now);
        let forecast = self.demand.forecast(start_up, lag.as_secs_f64(), moment);
        let awaits_first_start = start_up.believed().is_none() && is_starting;
        let is_learning =
            moment.seconds < if awaits_first_start { LONGEST_LEARNING } else { 2.0 * span };
        let is_wanted = self.slot.taken + self.slot.missed > 0.0;
        let lasts = if is_wanted || (self.room <= 0 && self.demand.is_short()) {
            span / SLOTS as f64
        } else if forecast.rate > 0.0 || forecast.mean > 0.0 || is_learning {
            span / 2.0
        } else {
            f64::INFINITY
        };
        Forecast {
            // A miss wakes a Fleet at once, though it counts toward the rate only when its slot ends.
            mean: forecast.mean.max(self.slot.missed.min(1.0)),
            is_room_unusable: self.missed_beside_room.is_some_and(|at| now.instant - at < DISTRUST),
            start_up: start_up.believed(),
            is_learning,
            lasts: Duration::from_secs_f64(lasts.clamp(0.25, 30.0)),
            ..forecast
        }
    }

    pub fn has_waiters(&self) -> bool {
        self.waiting + self.counted_waiting > 0.0
    }

    /// In seconds.
    pub fn age(&self) -> f64 {
        (self.clock - self.began).as_secs_f64()
    }

    fn moment(&self, span: f64, now: Now) -> Moment {
        let seconds = now.instant.saturating_duration_since(self.began).as_secs_f64();
        Moment { seconds, time: now.time, span }
    }

    fn has_just_reopened(&self, now: Now) -> bool {
        let since = |at| now.instant.saturating_duration_since(at).as_secs_f64();
        self.reopened.is_some_and(|at| since(at) < self.parameters.waiters_take_within)
    }

    /// Moves the clock to `now`. The room has not changed since it last moved.
    fn advance(&mut self, span: f64, now: Now) {
        let mut left = now.instant.saturating_duration_since(self.clock).as_secs_f64();
        self.clock = self.clock.max(now.instant);
        for slots in 0.. {
            let open = (span / SLOTS as f64 - self.slot.seconds).max(0.0);
            let seconds = if slots < MOST_SLOTS { left.min(open) } else { left };
            self.slot.seconds += seconds;
            self.slot.full += if self.room <= 0 { seconds } else { 0.0 };
            if left < open || self.slot.seconds <= 0.0 {
                return;
            }
            left -= seconds;
            // Word of the waiters comes apart from their grants, so a rise counts once it has lasted.
            self.slot.more_waiting = self.least_waiting - self.counted_waiting;
            (self.counted_waiting, self.least_waiting) = (self.least_waiting, self.waiting);
            self.slot.in_use = self.in_use.max(0) as f64;
            let moment = self.moment(span, now);
            let moment = Moment { seconds: moment.seconds - left, ..moment };
            self.demand.add(std::mem::take(&mut self.slot), moment);
        }
    }
}
