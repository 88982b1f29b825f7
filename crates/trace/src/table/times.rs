//! A column of times. One without an offset is in UTC.

use clap::ValueEnum;
use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    fmt::strtime,
    tz::{Offset, TimeZone},
};
use muster_model::Problem;

use super::Cell;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

/// Dates are matched once their marks have become spaces. These can be read in only one way.
const PLAIN_DATES: [&str; 5] = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];
const SHORT_YEAR_DATES: [&str; 2] = ["%d %b %y", "%b %d %y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f%p", "%I:%M%p", "%H:%M:%S%.f", "%H:%M"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// The days by which spreadsheets count from before 1970, and their numbers for 1982 to 2091.
const SPREADSHEET_EPOCH: f64 = 25_569.0;
const SPREADSHEET_DAYS: std::ops::Range<f64> = 30_000.0..70_000.0;

/// A time as a flag gives it.
pub(crate) fn iso_time(text: &str) -> Result<Timestamp, String> {
    iso(text)
        .ok_or_else(|| "must be like 2027-03-01, 2027-03-01T18:00 or 2027-03-01T18:00+01:00".into())
}

pub(super) fn is_date(text: &str) -> bool {
    number(text).is_none()
        && [DateOrder::Dmy, DateOrder::Mdy].iter().any(|order| date_time(text, *order).is_some())
}

pub(super) fn is_since_1970(text: &str) -> bool {
    number(text).is_some_and(|number| number >= 1e9)
}

pub(super) fn looks_like_one(text: &str) -> bool {
    number(text).is_some() || is_date(text)
}

pub(super) fn is_clock(text: &str) -> bool {
    clock(text).is_some()
}

pub(super) fn not_a_time((line, text): Cell) -> String {
    format!("line {line}: {} is not a time such as 2027-03-01 18:00", Problem::quote(text))
}

pub(super) fn read(cells: &[Cell], order: Option<DateOrder>) -> Result<Vec<Timestamp>, String> {
    if cells.first().is_some_and(|(_, text)| number(text).is_some()) {
        return read_numbers(cells);
    }
    let read_as = |order| -> Result<Vec<Timestamp>, Cell> {
        cells.iter().map(|cell| date_time(cell.1, order).ok_or(*cell)).collect()
    };
    if let Some(order) = order {
        return read_as(order).map_err(not_a_time);
    }
    match (read_as(DateOrder::Dmy), read_as(DateOrder::Mdy)) {
        (Ok(day_first), Ok(month_first)) => {
            let Some(position) = day_first.iter().zip(&month_first).position(|(a, b)| a != b)
            else {
                return Ok(day_first);
            };
            let (line, text) = cells.get(position).copied().unwrap_or_default();
            Err(format!(
                "line {line}: {} may have the day or the month first: add --date-order dmy or mdy",
                Problem::quote(text)
            ))
        }
        (Ok(times), Err(_)) | (Err(_), Ok(times)) => Ok(times),
        (Err(one), Err(other)) => Err(not_a_time(one.max(other))),
    }
}

/// Seconds from any start; smaller units since 1970; or a spreadsheet's days.
fn read_numbers(cells: &[Cell]) -> Result<Vec<Timestamp>, String> {
    let numbers = cells.iter().map(|cell| number(cell.1).ok_or_else(|| not_a_time(*cell)));
    let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
    let (line, first) = cells.first().copied().unwrap_or_default();
    let are_days = numbers.iter().all(|number| SPREADSHEET_DAYS.contains(number));
    let are_compact_dates = numbers.iter().all(|number| (1e7..1e8).contains(number))
        || numbers.iter().all(|number| (2e13..2.1e13).contains(number));
    if are_compact_dates || (are_days && numbers.iter().all(|number| number.fract() == 0.0)) {
        let first = Problem::quote(first);
        return Err(format!(
            "line {line}: {first} may be a date or seconds: write it as 2027-03-01 18:00"
        ));
    }
    let in_seconds = |number: f64| match number {
        _ if are_days => ((number - SPREADSHEET_EPOCH) * 86_400.0).round(),
        1e17.. => number / 1e9,
        1e14.. => number / 1e6,
        1e11.. => number / 1e3,
        _ => number,
    };
    let time = |(cell, number): (&Cell, &f64)| {
        let millis = (in_seconds(*number) * 1e3).round() as i64;
        Timestamp::from_millisecond(millis).map_err(|_| not_a_time(*cell))
    };
    cells.iter().zip(&numbers).map(time).collect()
}

fn number(text: &str) -> Option<f64> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
    is_plain.then(|| text.replace(',', ".").parse().ok())?
}

fn iso(text: &str) -> Option<Timestamp> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(in_utc)
}

fn date_time(text: &str, order: DateOrder) -> Option<Timestamp> {
    if text.len() > 80 {
        return None;
    }
    if let Some(time) = iso(text) {
        return Some(time);
    }
    // The clock begins with the digits before the first colon.
    let before_colon = text.split_once(':').map(|(before, _)| before);
    let date_end = before_colon
        .map_or(text.len(), |before| before.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (date_text, clock_text) = text.split_at_checked(date_end)?;
    let (time, offset) =
        if clock_text.is_empty() { (Time::midnight(), Offset::UTC) } else { clock(clock_text)? };
    offset.to_timestamp(date(date_text, order)?.to_datetime(time)).ok()
}

fn date(text: &str, order: DateOrder) -> Option<Date> {
    let text = text.to_lowercase();
    let text =
        text.strip_suffix('t').filter(|rest| rest.ends_with(char::is_numeric)).unwrap_or(&text);
    let words = text.split(|c: char| !c.is_alphanumeric());
    let is_filler =
        |word: &&str| ["", "at"].contains(word) || WEEKDAYS.iter().any(|day| word.starts_with(day));
    let words = words.filter(|word| !is_filler(word)).map(|word| {
        let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending));
        day.filter(|day| day.ends_with(char::is_numeric)).unwrap_or(word)
    });
    let text = Vec::from_iter(words).join(" ");
    let [long, short] = match order {
        DateOrder::Dmy => ["%d %m %Y", "%d %m %y"],
        DateOrder::Mdy => ["%m %d %Y", "%m %d %y"],
    };
    let formats = PLAIN_DATES.into_iter().chain([long, short]).chain(SHORT_YEAR_DATES);
    let mut dates = formats.filter_map(|format| Date::strptime(format, &text).ok());
    dates.find(|date| date.year() >= 1970)
}

fn clock(text: &str) -> Option<(Time, Offset)> {
    let text = text.to_uppercase().replace(char::is_whitespace, "").replace(".M.", "M");
    let text = text.replace("UTC", "").replace("GMT", "");
    let text = text.strip_suffix('Z').unwrap_or(&text);
    let (time, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let time = CLOCKS.iter().find_map(|format| Time::strptime(format, time).ok())?;
    if offset.is_empty() {
        return Some((time, Offset::UTC));
    }
    let mut offsets =
        ["%:z", "%z", "%:::z"].into_iter().map(|format| strtime::parse(format, offset));
    Some((time, offsets.find_map(|parsed| parsed.ok()?.offset())?))
}
