//! A column of times. One without an offset is in UTC.

use clap::ValueEnum;
use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    fmt::strtime,
    tz::{Offset, TimeZone},
};
use muster_model::Problem;

use super::numbers::Cell;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
    /// Year first
    Ymd,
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

pub(super) fn is_weekday(word: &str) -> bool {
    WEEKDAYS.iter().any(|day| word.starts_with(day))
}

pub(super) fn is_clock(text: &str) -> bool {
    clock(text).is_some()
}

pub(super) fn not_a_time((line, text): Cell) -> String {
    format!("line {line}: {} is not a time such as 2027-03-01 18:00", Problem::quote(text))
}

/// `heading` is the column's, which says what small numbers count.
pub(super) fn read(
    cells: &[Cell],
    heading: &str,
    order: Option<DateOrder>,
    notes: &mut Vec<String>,
) -> Result<Vec<Timestamp>, String> {
    let (_, first) = cells.first().copied().unwrap_or_default();
    if number(first).is_some() {
        return read_numbers(cells, heading, notes);
    }
    let read_as = |order| -> Result<Vec<Timestamp>, Cell> {
        cells.iter().map(|cell| date_time(cell.1, order).ok_or(*cell)).collect()
    };
    if let Some(order) = order {
        return read_as(order).map_err(not_a_time);
    }
    if first.len() > 8
        && iso(first).is_some()
        && let Some(times) = cells.iter().map(|cell| iso(cell.1)).collect()
    {
        return Ok(times);
    }
    // Only with dashes is a short year ever written first.
    let year_first = first.contains('-').then_some(DateOrder::Ymd);
    let (mut found, mut furthest) = (None::<Vec<Timestamp>>, Cell::default());
    for order in [DateOrder::Dmy, DateOrder::Mdy].into_iter().chain(year_first) {
        match read_as(order) {
            Err(cell) => furthest = furthest.max(cell),
            Ok(times) => {
                let mut pairs = cells.iter().zip(times.iter().zip(found.iter().flatten()));
                if let Some(((line, text), _)) = pairs.find(|(_, (one, other))| one != other) {
                    return Err(format!(
                        "line {line}: {} may have the day or the month or the year first: add \
                         --date-order dmy, mdy or ymd",
                        Problem::quote(text)
                    ));
                }
                found = Some(times);
            }
        }
    }
    found.ok_or_else(|| not_a_time(furthest))
}

/// The seconds in what a heading names, if it names a time.
pub(super) fn unit_of(heading: &str) -> Option<f64> {
    let units =
        [("milli", 1e-3), ("sec", 1.0), ("minute", 60.0), ("hour", 3600.0), ("day", 86_400.0)];
    let heading = heading.to_lowercase();
    let unit = units.iter().find(|(word, _)| heading.contains(word)).map(|(_, seconds)| *seconds);
    let is_time = ["time", "date", "elapsed"].iter().any(|word| heading.contains(word));
    unit.or((is_time || heading == "t").then_some(1.0)).filter(|_| !heading.contains("player"))
}

/// As in "time (min)". It makes no column one of times, since "servers (min)" ends the same way.
fn short_unit_of(heading: &str) -> Option<f64> {
    let units = [("ms", 1e-3), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let last = heading.rsplit(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty())?;
    units.iter().find(|(word, _)| last.eq_ignore_ascii_case(word)).map(|(_, seconds)| *seconds)
}

/// Units from any start; seconds or less since 1970; or a spreadsheet's days.
fn read_numbers(
    cells: &[Cell],
    heading: &str,
    notes: &mut Vec<String>,
) -> Result<Vec<Timestamp>, String> {
    let numbers = cells.iter().map(|cell| number(cell.1).ok_or_else(|| not_a_time(*cell)));
    let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
    let (line, first) = cells.first().copied().unwrap_or_default();
    let are_all_in = |range: std::ops::Range<f64>| numbers.iter().all(|n| range.contains(n));
    let unit = short_unit_of(heading).or(unit_of(heading)).unwrap_or(1.0);
    let are_days = are_all_in(SPREADSHEET_DAYS) && !heading.to_lowercase().contains("sec");
    // Such as 20270301, with or without the hour, the minute and the second.
    let are_compact_dates =
        [1.0, 1e2, 1e4, 1e6].iter().any(|more| are_all_in(2e7 * more..2.1e7 * more));
    if are_compact_dates || (are_days && numbers.iter().all(|number| number.fract() == 0.0)) {
        let first = Problem::quote(first);
        return Err(format!(
            "line {line}: {first} may be a date or seconds: write it as 2027-03-01 18:00"
        ));
    }
    if are_days {
        notes.push("the times are read as a spreadsheet's days".into());
    } else if are_all_in(0.0..1e9) {
        notes.push(format!("the times are read as counting {unit} s each, from the start of 1970"));
    }
    let in_seconds = |number: f64| match number {
        _ if are_days => ((number - SPREADSHEET_EPOCH) * 86_400.0).round(),
        1e17.. => number / 1e9,
        1e14.. => number / 1e6,
        1e11.. => number / 1e3,
        1e9.. => number,
        _ => number * unit,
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
    let text = text.to_lowercase().replace("september", "sep").replace("sept", "sep");
    let text =
        text.strip_suffix('t').filter(|rest| rest.ends_with(char::is_numeric)).unwrap_or(&text);
    let words = text.split(|c: char| !c.is_alphanumeric());
    let is_filler = |word: &&str| ["", "at"].contains(word) || is_weekday(word);
    let words = words.filter(|word| !is_filler(word)).map(|word| {
        let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending));
        day.filter(|day| day.ends_with(char::is_numeric)).unwrap_or(word)
    });
    let text = Vec::from_iter(words).join(" ");
    let [long, short] = match order {
        DateOrder::Dmy => ["%d %m %Y", "%d %m %y"],
        DateOrder::Ymd => ["%Y %m %d", "%y %m %d"],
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
