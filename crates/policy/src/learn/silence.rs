//! Whether demand has stopped, or has only paused.

/// After this many seconds it has stopped, whatever came before.
pub(super) const LONGEST: f64 = 3600.0;
/// Otherwise this many bursts of it must have failed to come, and the silence must be this many
/// times as long as any of late.
const ABSENT_BURSTS: f64 = 8.0;
const TIMES_RECENT: f64 = 4.0;
/// What is left of the longest recent pause, each time that demand is seen.
const PAUSE_KEPT: f64 = 0.9;

pub(super) struct Silence {
    seconds: f64,
    /// The units that should have been asked for in it, at the rate before it.
    absent: f64,
    rate_before: f64,
    recent_pause: f64,
}

impl Silence {
    pub fn new() -> Self {
        Self { seconds: LONGEST, absent: 0.0, rate_before: 0.0, recent_pause: 0.0 }
    }

    pub fn end(&mut self, rate: f64) {
        let pause = if self.seconds < LONGEST { self.seconds } else { 0.0 };
        let recent_pause = pause.max(self.recent_pause * PAUSE_KEPT);
        *self = Self { seconds: 0.0, absent: 0.0, rate_before: rate, recent_pause };
    }

    /// With no room, requests may be coming that nobody tells of: then it is not `certain`.
    pub fn extend(&mut self, seconds: f64, certain: bool) {
        self.seconds += seconds;
        if certain {
            self.absent += seconds * self.rate_before;
        }
    }

    pub fn has_lasted_an_hour(&self) -> bool {
        self.seconds >= LONGEST
    }

    pub fn has_stopped(&self, span: f64, burstiness: f64) -> bool {
        let is_long = self.seconds > (2.0 * span).max(TIMES_RECENT * self.recent_pause);
        self.has_lasted_an_hour() || (is_long && self.absent > ABSENT_BURSTS * burstiness)
    }
}
