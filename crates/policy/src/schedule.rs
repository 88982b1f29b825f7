//! When a Schedule is active.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use muster_model::{Problem, Text, duration, scaler::ScheduleSpec};

use crate::{cron::Cron, set};

const INSTANT: SignedDuration = SignedDuration::from_nanos(1);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Schedule {
    start: Timestamp,
    end: Option<Timestamp>,
    cron: Option<Cron>,
    zone: TimeZone,
    /// `None` never closes.
    duration: Option<SignedDuration>,
}

pub(crate) struct Phase {
    pub is_active: bool,
    /// The next time at which that can change.
    pub next_edge: Option<Timestamp>,
}

impl Schedule {
    pub fn new(spec: &ScheduleSpec) -> Result<Self, Problem> {
        let between = spec.between.clone().unwrap_or_default();
        let (start, end) =
            (time(&between.start, "between.start")?, time(&between.end, "between.end")?);
        Problem::unless(end.is_none() || end >= start, "between.end", "must not be before start")?;

        let period = spec.active_period.clone().unwrap_or_default();
        let zone = set(&period.timezone).unwrap_or("UTC");
        let zone = TimeZone::get(zone).map_err(|_| {
            let message =
                format!("{} is not an IANA zone, such as Europe/Paris", Problem::quote(zone));
            Problem::new("activePeriod.timezone", message)
        })?;
        let cron = set(&period.start_cron).map(Cron::parse).transpose();
        let duration = set(&period.duration).map(duration::parse).transpose();
        let duration =
            duration.map_err(|message| Problem::new("activePeriod.duration", message))?;
        Ok(Self {
            start: start.unwrap_or(Timestamp::UNIX_EPOCH).max(Timestamp::UNIX_EPOCH),
            end,
            cron: cron.map_err(|message| Problem::new("activePeriod.startCron", message))?,
            zone,
            duration: duration.and_then(|duration| duration.try_into().ok()),
        })
    }

    pub fn at(&self, now: Timestamp) -> Phase {
        let inactive = |next_edge| Phase { is_active: false, next_edge };
        if self.end.is_some_and(|end| now > end) {
            return inactive(None);
        }
        let Some(opens) = self.opening(now) else { return inactive(None) };
        if now < opens {
            return inactive(Some(opens));
        }
        let closes =
            self.duration.filter(|_| self.cron.is_some()).and_then(|d| opens.checked_add(d).ok());
        let ends = self.end.and_then(|end| end.checked_add(INSTANT).ok());
        Phase { is_active: true, next_edge: closes.into_iter().chain(ends).min() }
    }

    /// The start of the first window that has not closed yet.
    fn opening(&self, now: Timestamp) -> Option<Timestamp> {
        let Some(cron) = &self.cron else { return Some(self.start) };
        let still_open = match self.duration {
            Some(SignedDuration::ZERO) => return None,
            Some(duration) => now.checked_sub(duration - INSTANT).unwrap_or(self.start),
            None => self.start,
        };
        cron.first_from(still_open.max(self.start), &self.zone, self.start)
    }
}

/// Go writes an unset time as the first instant of year 1.
fn time(text: &Option<Text>, field: &str) -> Result<Option<Timestamp>, Problem> {
    let parse = |text: &str| {
        let rule = "is not an RFC 3339 time, such as 2027-03-01T18:00:00Z";
        text.parse().map_err(|_| Problem::new(field, format!("{} {rule}", Problem::quote(text))))
    };
    set(text).filter(|text| *text != "0001-01-01T00:00:00Z").map(parse).transpose()
}
