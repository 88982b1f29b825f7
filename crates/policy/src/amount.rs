//! A size given as a number or a percentage, and the rules that several policies share.

use std::{fmt, ops::RangeInclusive};

use muster_model::{Problem, scaler::IntOrText};

use crate::verdict::ceil_div;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(i64),
    /// From 1 to 99.
    Percent(u8),
}

impl Amount {
    pub(crate) fn new(given: &IntOrText, field: &str) -> Result<Self, Problem> {
        match given {
            IntOrText::Int(count @ 0..) => Ok(Self::Count(*count)),
            IntOrText::Int(_) => Err(Problem::new(field, "must not be negative")),
            IntOrText::Text(text) => {
                let percent = text.strip_suffix('%').and_then(|digits| digits.parse().ok());
                percent.filter(|percent| (1..100).contains(percent)).map(Self::Percent).ok_or_else(
                    || {
                        let rule =
                            "must be a number without quotes, or a whole percentage from 1% to 99%";
                        Problem::new(field, format!("{} {rule}", Problem::quote(text)))
                    },
                )
            }
        }
    }
}

/// How much to keep free, and the bounds on the total.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Headroom {
    pub size: Amount,
    /// Bounds on what a percentage comes to.
    pub range: RangeInclusive<i64>,
    pub min: i128,
    pub max: i128,
}

impl Headroom {
    /// `unit` ends the names of the bounds' fields: `Replicas` or `Capacity`.
    pub fn new(
        size: &IntOrText,
        (least, most): (Option<i64>, Option<i64>),
        (min, max): (Option<i64>, i64),
        unit: &str,
    ) -> Result<Self, Problem> {
        let size = Amount::new(size, "bufferSize")?;
        // A percentage of nothing is nothing, so a Fleet that reached 0 would stay there.
        let min = min.unwrap_or((matches!(size, Amount::Percent(_)) && least.is_none()).into());
        check_bounds(min, max, unit)?;
        if let Amount::Count(_) = size {
            let field = if least.is_some() { "minBufferSize" } else { "maxBufferSize" };
            Problem::unless(
                least.or(most).is_none(),
                field,
                "is only for a bufferSize that is a percentage",
            )?;
        }
        let range = least.unwrap_or(0)..=most.unwrap_or(i64::MAX);
        Problem::unless(*range.start() >= 0, "minBufferSize", "must not be negative")?;
        Problem::unless(!range.is_empty(), "maxBufferSize", "must not be below minBufferSize")?;
        Ok(Self { size, range, min: min.into(), max: max.into() })
    }

    pub fn check_fits(&self, unit: &str) -> Result<(), Problem> {
        let is_over = matches!(self.size, Amount::Count(count) if i128::from(count) > self.max);
        Problem::unless(
            !is_over,
            "bufferSize",
            format_args!("must not be above max{unit} ({})", self.max),
        )
    }

    /// What to keep free beside `in_use`. A percentage is of the total, not of what is in use.
    pub fn beside(&self, in_use: i128) -> Free {
        let amount = match self.size {
            Amount::Count(count) => count.into(),
            Amount::Percent(percent) => {
                let total = ceil_div(100 * in_use, 100 - i128::from(percent));
                (total - in_use).clamp((*self.range.start()).into(), (*self.range.end()).into())
            }
        };
        Free { amount, size: self.size }
    }
}

fn check_bounds(min: i64, max: i64, unit: &str) -> Result<(), Problem> {
    Problem::unless(max >= 1, format_args!("max{unit}"), "must be at least 1")?;
    Problem::unless(
        (0..=max).contains(&min),
        format_args!("min{unit}"),
        format_args!("must be from 0 to max{unit} ({max})"),
    )
}

pub(crate) fn replica_bounds(min: Option<i32>, max: i32) -> Result<RangeInclusive<i128>, Problem> {
    let min = min.unwrap_or(0);
    check_bounds(min.into(), max.into(), "Replicas")?;
    Ok(min.into()..=max.into())
}

pub(crate) fn party_size(given: Option<i64>) -> Result<i64, Problem> {
    let size = given.unwrap_or(1);
    Problem::unless((1..=1_000_000).contains(&size), "partySize", "must be from 1 to 1000000")?;
    Ok(size)
}

pub(crate) struct Free {
    pub amount: i128,
    size: Amount,
}

impl fmt::Display for Free {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            Amount::Count(_) => write!(f, "buffer {}", self.amount),
            Amount::Percent(percent) => write!(f, "buffer {} ({percent}%)", self.amount),
        }
    }
}
