//! The demand for one kind of unit, from the changes in a Fleet's room.

use std::time::{Duration, Instant};

use super::{
    bursts::{Bursts, PARTS},
    fade,
    rate::Rate,
    shortage::{Demand, Shortage, Stretch},
    start_up::StartUp,
    surges::{Surges, minute_of},
    surprise,
    unit::Shift,
};
use crate::Now;

/// Demand is never judged over a shorter start-up time than this, in seconds.
const SHORTEST_LEAD: f64 = 1.0;
/// Changes are gathered for up to this share of a start-up time, unless a forecast is asked for.
const GATHERING: f64 = 1.0 / 32.0;
/// Requests that wait or retry take new room within about this long.
const SNATCHING: Duration = Duration::from_millis(400);
/// The span of the slow averages, in start-up times.
const SLOW_SPAN: f64 = 16.0;
/// Demand is never planned for beyond these multiples of what has been taken, lately and over the
/// slow span. Together they let a steady Fleet follow a tenfold surge in one step.
const MOST_OF_RECENT: f64 = 4.0;
const MOST_OF_USUAL: f64 = 6.0;
/// A surge to remember is this many standard deviations above the forecast, squared.
const SURGE: f64 = 4.5 * 4.5;
/// Demand has stopped when this many bursts of it have failed to come, or after this long.
const QUIET_BURSTS: f64 = 8.0;
const LONGEST_SILENCE: f64 = 3600.0;

pub(super) struct Flow {
    room: i64,
    /// When it last went from no room to some.
    reopened: Option<Instant>,
    began: Instant,
    /// The time up to which `gathered` goes.
    clock: Instant,
    gathered: Stretch,
    rate: Rate,
    shortage: Shortage,
    pub bursts: Bursts,
    pub surges: Surges,
    part: Part,
    /// The start-up times that began with each of the last parts, oldest first.
    windows: [Window; PARTS],
    /// Moving averages, each second.
    recently_taken: f64,
    usually_taken: f64,
    usually_returned: f64,
    silence: Silence,
    totals: Totals,
}

/// The part of a start-up time that is being counted.
#[derive(Default)]
struct Part {
    seconds: f64,
    count: f64,
}

#[derive(Clone, Copy, Default)]
struct Window {
    expected_rate: f64,
    doubt: f64,
    count: f64,
    /// The part of the count that found no room.
    hidden: f64,
}

/// The time since a unit was last asked for.
#[derive(Default)]
struct Silence {
    seconds: f64,
    /// The requests that should have come in it, at the rate before it.
    absent: f64,
    rate_before: f64,
}

/// Units since the flow began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub taken: f64,
    pub missed: f64,
}

/// The demand to expect before a server that is ordered now can be Ready.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Forecast {
    /// Units a second.
    pub rate: f64,
    /// The mean and the variance of the room that will be used up.
    pub mean: f64,
    pub variance: f64,
    pub burstiness: f64,
    /// In seconds; `None` until a start has been timed.
    pub start_up: Option<f64>,
    /// Whether the rate is that of a surge which came at this time before.
    pub is_remembered: bool,
    /// Whether too little has been seen to remove servers by.
    pub is_learning: bool,
    /// Whether the rate has been steady for long enough to be known well.
    pub is_settled: bool,
    pub totals: Totals,
    /// How long it holds if nothing happens.
    pub lasts: Duration,
}

impl Flow {
    pub fn new(room: i64, now: Now) -> Self {
        Self {
            room,
            reopened: None,
            began: now.instant,
            clock: now.instant,
            gathered: Stretch::default(),
            rate: Rate::new(),
            shortage: Shortage::default(),
            bursts: Bursts::new(),
            surges: Surges::default(),
            part: Part::default(),
            windows: Default::default(),
            recently_taken: 0.0,
            usually_taken: 0.0,
            usually_returned: 0.0,
            silence: Silence { seconds: LONGEST_SILENCE, ..Silence::default() },
            totals: Totals::default(),
        }
    }

    pub fn is_short(&self) -> bool {
        self.shortage.is_on() && self.silence.seconds < LONGEST_SILENCE
    }

    pub fn shift(&mut self, shift: Shift, start_up: &StartUp, now: Now) {
        self.advance(start_up, now);
        let was_full = self.room <= 0;
        match shift {
            Shift::Taken(units) => {
                self.room -= units;
                self.gathered.taken += units as f64;
                if self.reopened.is_some_and(|at| now.instant - at < SNATCHING) {
                    self.gathered.snatched += units as f64;
                }
            }
            Shift::Returned(units) => {
                self.room += units;
                self.gathered.returned += units as f64;
            }
            Shift::Scaled(units) => self.room += units,
        }
        if was_full && self.room > 0 {
            self.reopened = Some(now.instant);
        }
    }

    pub fn hear(&mut self, missed: f64, start_up: &StartUp, now: Now) {
        self.advance(start_up, now);
        self.gathered.missed += missed;
    }

    pub fn forecast(
        &mut self,
        start_up: &StartUp,
        is_starting: bool,
        lag: Duration,
        now: Now,
    ) -> Forecast {
        self.advance(start_up, now);
        let span = span(start_up);
        self.digest(span, now);
        let lag = lag.as_secs_f64();
        let lead = start_up.lead() + lag;
        let burstiness = self.bursts.burstiness();
        let is_quiet = self.silence.seconds >= LONGEST_SILENCE
            || (self.silence.seconds > 2.0 * span
                && self.silence.absent > QUIET_BURSTS * burstiness.short);

        let proven = MOST_OF_RECENT * self.recently_taken + MOST_OF_USUAL * self.usually_taken;
        let most = (proven * (start_up.measured_lead() + lag) + 1.0) / lead;
        let least = if self.shortage.is_on() { self.recently_taken } else { 0.0 };
        let live = if is_quiet { 0.0 } else { self.rate.over_next(lead).max(least).min(most) };
        let remembered = self.surges.expected(now.time, lead);
        let is_remembered = remembered > live;
        // A remembered rate was measured over one start-up time, so its error equals the count's.
        let doubt = if is_remembered { 1.0 } else { self.rate.doubt_over(lead).min(1.0) };
        let rate = live.max(remembered);
        let returned = self.usually_returned.min(rate);

        let age = now.instant.saturating_duration_since(self.began).as_secs_f64();
        let is_learning = age < 2.0 * span || (start_up.believed().is_none() && is_starting);
        let lasts = match (is_quiet && !is_learning, self.room > 0) {
            (true, _) => 30.0,
            (false, true) => (span / 2.0).min(30.0),
            (false, false) => span / 16.0,
        };
        Forecast {
            rate,
            mean: (rate - returned) * lead,
            variance: (rate + returned) * lead * burstiness.long * (1.0 + doubt),
            burstiness: burstiness.long,
            start_up: start_up.believed(),
            is_remembered,
            is_learning,
            is_settled: doubt < 0.25,
            totals: self.totals,
            lasts: Duration::from_secs_f64(lasts.max(0.25)),
        }
    }

    /// Moves the clock to `now`. The room has not changed since it last moved.
    fn advance(&mut self, start_up: &StartUp, now: Now) {
        let span = span(start_up);
        let elapsed = now.instant.saturating_duration_since(self.clock).as_secs_f64();
        self.clock = self.clock.max(now.instant);
        let mut left = elapsed.min(LONGEST_SILENCE);
        while left > 0.0 {
            // Steps are short near the changes at either end, and long in between.
            let until_digest = (span * GATHERING - self.gathered.seconds).max(0.0);
            let is_eventful = self.gathered.taken + self.gathered.missed > 0.0;
            let longest = if is_eventful { until_digest } else { span / PARTS as f64 };
            let seconds = left.min(longest);
            self.gathered.seconds += seconds;
            if self.room <= 0 {
                self.gathered.full += seconds;
            }
            left -= seconds;
            if left > 0.0 || self.gathered.seconds >= span * GATHERING {
                self.digest(span, now);
            }
        }
    }

    /// Learns from what has been gathered.
    fn digest(&mut self, span: f64, now: Now) {
        if self.gathered.seconds <= 0.0 {
            return;
        }
        let stretch = std::mem::take(&mut self.gathered);
        let Stretch { seconds, taken, returned, .. } = stretch;
        let slow_span = SLOW_SPAN * span;
        let slowly_kept = fade(seconds, slow_span);
        self.recently_taken = self.recently_taken * fade(seconds, span) + taken / span;
        self.usually_taken = self.usually_taken * slowly_kept + taken / slow_span;
        self.usually_returned = self.usually_returned * slowly_kept + returned / slow_span;

        let rate = self.rate.over_next(0.0);
        let Demand { hidden, missed, believed } =
            self.shortage.demand(stretch, rate, self.recently_taken, span);
        self.totals.taken += taken;
        self.totals.missed += missed;
        self.rate.add(believed, seconds, span, self.bursts.burstiness());
        if taken > 0.0 || (stretch.missed > 0.0 && stretch.full > 0.0) {
            self.silence = Silence { rate_before: self.rate.over_next(0.0), ..Silence::default() };
        } else {
            self.silence.seconds += seconds;
            // With no room, requests may be coming that nobody tells of.
            let share_seen = if hidden > 0.01 * rate * seconds { 0.0 } else { 1.0 };
            self.silence.absent += share_seen * seconds * self.silence.rate_before;
        }
        for window in &mut self.windows {
            window.count += believed;
            window.hidden += hidden.min(believed);
        }
        // A shortage makes bursts of its own, so the time that it touches counts as even.
        let unforced = if stretch.snatched > 0.0 { taken.min(rate * seconds) } else { taken };
        self.count_in_parts(unforced + hidden.min(rate * stretch.full), seconds, span, now);
    }

    fn count_in_parts(&mut self, count: f64, seconds: f64, span: f64, now: Now) {
        let length = span / PARTS as f64;
        self.part.count += count;
        self.part.seconds += seconds;
        if self.part.seconds < length {
            return;
        }
        // What ran past the part's end goes to the next, so that all parts are equally long.
        let over = (self.part.seconds - length).min(seconds);
        let next = Part { seconds: over, count: count * over / seconds };
        self.bursts.add_part(self.part.count - next.count);
        self.part = next;
        self.close_window(span, now);
    }

    /// Notes a surge if the oldest window had far more than was expected of it.
    fn close_window(&mut self, span: f64, now: Now) {
        let Window { expected_rate, doubt, count, hidden } = self.windows[0];
        let expected = (expected_rate * span).max(1.0);
        let noise = self.bursts.burstiness().long * (1.0 + doubt);
        let had_time_to_learn = (now.instant - self.began).as_secs_f64() > 3.0 * span;
        if had_time_to_learn && count > expected && surprise(count, expected) > SURGE * noise {
            // What a shortage hid was believed only so far, and was probably more.
            self.surges.note(minute_of(now.time, -span), (count + hidden) / span);
        }
        self.surges.forget_old(now.time);
        self.windows.rotate_left(1);
        self.windows[PARTS - 1] = Window {
            expected_rate: self.rate.over_next(span),
            doubt: self.rate.doubt_over(span),
            ..Window::default()
        };
    }
}

/// The time over which demand is judged, in seconds.
fn span(start_up: &StartUp) -> f64 {
    start_up.lead().max(SHORTEST_LEAD)
}
