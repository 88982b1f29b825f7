//! Cron in the dialect of robfig/cron, which Agones uses.
//!
//! Rust's cron libraries differ from it on the day-of-month rule and at changes of daylight saving,
//! so a schedule would open at other times after a move.

use std::ops::RangeInclusive;

use jiff::{
    SignedDuration, Timestamp, ToSpan,
    civil::Date,
    tz::{AmbiguousOffset, TimeZone},
};
use muster_model::{Problem, duration};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cron {
    Fields([Field; 5]),
    Every(SignedDuration),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Field {
    values: u64,
    /// Whether it has a `*` without a step.
    any: bool,
}

const MONTHS: &[&str] =
    &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// The longest gap between two 29ths of February is eight years.
const SEARCH_DAYS: usize = 9 * 366;

impl Cron {
    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(period) = text.strip_prefix("@every ") {
            let seconds = duration::parse(period.trim())?.as_secs().max(1);
            return Ok(Self::Every(SignedDuration::from_secs(seconds as i64)));
        }
        let text = match text.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            other => other,
        };
        let [minute, hour, day, month, weekday] = text.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err("needs five fields: minute, hour, day, month and weekday; the zone goes in timezone".into());
        };
        Ok(Self::Fields([
            Field::parse(minute, "minute", 0..=59, &[])?,
            Field::parse(hour, "hour", 0..=23, &[])?,
            Field::parse(day, "day", 1..=31, &[])?,
            Field::parse(month, "month", 1..=12, MONTHS)?,
            Field::parse(weekday, "weekday", 0..=6, WEEKDAYS)?,
        ]))
    }

    /// The first firing at `from` or later. `@every` counts its periods from `origin`.
    pub fn first_from(
        &self,
        from: Timestamp,
        zone: &TimeZone,
        origin: Timestamp,
    ) -> Option<Timestamp> {
        match self {
            Self::Every(period) => {
                let (since, period) =
                    (from.as_nanosecond() - origin.as_nanosecond(), period.as_nanos());
                let periods = crate::verdict::ceil_div(since, period).max(1);
                Timestamp::from_nanosecond(origin.as_nanosecond() + periods * period).ok()
            }
            Self::Fields([minutes, hours, days, months, weekdays]) => {
                let fires_on = |date: &Date| {
                    let (day, weekday) = (
                        days.has(date.day()),
                        weekdays.has(date.weekday().to_sunday_zero_offset()),
                    );
                    months.has(date.month())
                        && if days.any || weekdays.any { day && weekday } else { day || weekday }
                };
                let dates = zone.to_datetime(from).date().series(1.day()).take(SEARCH_DAYS);
                dates.filter(fires_on).find_map(|date| {
                    let times = hours.values().flat_map(|hour| {
                        minutes.values().map(move |minute| date.at(hour, minute, 0, 0))
                    });
                    // A time that daylight saving skips never fires, and one that it repeats fires twice.
                    let firings = times.flat_map(|time| {
                        let offsets = match zone.to_ambiguous_timestamp(time).offset() {
                            AmbiguousOffset::Unambiguous { offset } => [Some(offset), None],
                            AmbiguousOffset::Gap { .. } => [None, None],
                            AmbiguousOffset::Fold { before, after } => [Some(before), Some(after)],
                        };
                        offsets
                            .into_iter()
                            .filter_map(move |offset| offset?.to_timestamp(time).ok())
                    });
                    firings.filter(|firing| *firing >= from).min()
                })
            }
        }
    }
}

impl Field {
    fn parse(
        text: &str,
        what: &str,
        allowed: RangeInclusive<u8>,
        names: &[&str],
    ) -> Result<Self, String> {
        let (low, high) = (*allowed.start(), *allowed.end());
        let value = |text: &str| {
            let named = names.iter().position(|name| name.eq_ignore_ascii_case(text));
            named.map(|n| low + n as u8).or(text.parse().ok()).filter(|n| allowed.contains(n))
        };
        let add = |field: Self, term: &str| {
            let (range, step) = match term.split_once('/') {
                Some((range, step)) => {
                    (range, Some(step.parse::<usize>().ok().filter(|step| *step > 0)?))
                }
                None => (term, None),
            };
            let wildcard = matches!(range, "*" | "?");
            let (first, last) = match range.split_once('-') {
                _ if wildcard => (low, high),
                Some((first, last)) => (value(first)?, value(last)?),
                None => (value(range)?, if step.is_some() { high } else { value(range)? }),
            };
            let values =
                (first..=last).step_by(step.unwrap_or(1)).fold(field.values, |set, n| set | 1 << n);
            (first <= last).then_some(Self {
                values,
                any: field.any || (wildcard && step.is_none_or(|step| step == 1)),
            })
        };
        text.split(',').try_fold(Self::default(), add).ok_or_else(|| {
            format!(
                "the {what} {} must be *, or values and rising ranges from {low} to {high}",
                Problem::quote(text)
            )
        })
    }

    fn has(self, value: i8) -> bool {
        self.values >> value & 1 == 1
    }

    fn values(self) -> impl Iterator<Item = i8> {
        (0..60).filter(move |value| self.has(*value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next three firings, in UTC.
    fn firings(cron: &str, zone: &str, from: &str) -> Vec<String> {
        let (cron, zone) = (Cron::parse(cron).unwrap(), TimeZone::get(zone).unwrap());
        let next = |from: Timestamp| cron.first_from(from, &zone, Timestamp::UNIX_EPOCH);
        let all =
            std::iter::successors(next(from.parse().unwrap()), |last| next(*last + 1.second()));
        all.take(3).map(|firing| firing.strftime("%m-%d %H:%M").to_string()).collect()
    }

    #[test]
    fn lists_ranges_steps_and_names() {
        let from = "2026-01-01T00:00:00Z";
        assert_eq!(
            firings("50/5 9 ? JAN-mar Fri", "UTC", from),
            ["01-02 09:50", "01-02 09:55", "01-09 09:50"]
        );
        assert_eq!(
            firings("0 1,3-7/4 * * *", "UTC", from),
            ["01-01 01:00", "01-01 03:00", "01-01 07:00"]
        );
        assert_eq!(firings("@weekly", "UTC", from), ["01-04 00:00", "01-11 00:00", "01-18 00:00"]);
        assert_eq!(
            firings("@every 90m", "UTC", from),
            ["01-01 00:00", "01-01 01:30", "01-01 03:00"]
        );
        assert_eq!(firings("0 0 30 2 *", "UTC", from), [""; 0]);
    }

    #[test]
    fn day_and_weekday_are_ored_unless_one_is_a_plain_wildcard() {
        let from = "2026-01-01T12:00:00Z";
        assert_eq!(
            firings("0 0 3 * mon", "UTC", from),
            ["01-03 00:00", "01-05 00:00", "01-12 00:00"]
        );
        assert_eq!(
            firings("0 0 */10 * mon", "UTC", from),
            ["01-05 00:00", "01-11 00:00", "01-12 00:00"]
        );
        assert_eq!(
            firings("0 0 */1 * mon", "UTC", from),
            ["01-05 00:00", "01-12 00:00", "01-19 00:00"]
        );
    }

    #[test]
    fn a_skipped_time_does_not_fire_and_a_repeated_one_fires_twice() {
        let zone = "America/New_York";
        assert_eq!(
            firings("30 2 * * *", zone, "2026-03-07T00:00:00Z"),
            ["03-07 07:30", "03-09 06:30", "03-10 06:30"]
        );
        assert_eq!(
            firings("30 1 * * *", zone, "2026-11-01T00:00:00Z"),
            ["11-01 05:30", "11-01 06:30", "11-02 06:30"]
        );
    }

    #[test]
    fn what_robfig_refuses_is_refused() {
        for bad in [
            "* * * *",
            "0 * * * * *",
            "0 0 * * 7",
            "0 0 L * *",
            "5-1 * * * *",
            "*/0 * * * *",
            "TZ=UTC * * * *",
            "@often",
        ] {
            assert!(Cron::parse(bad).is_err(), "{bad}");
        }
    }
}
