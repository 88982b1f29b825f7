//! What a poller leaves in its readings, and is no change in the players. Each is mended with a note.

use jiff::{SignedDuration, civil::Weekday, tz::TimeZone};

use crate::Sample;

/// A drop to 0 from at least this many, and back, is no chance.
const BUSY: f64 = 50.0;
/// More zeros in a row may be an outage, and stay.
const MOST_FAILED_POLLS: usize = 3;

/// `samples` are in the file's order.
pub(crate) fn mend(samples: &mut Vec<Sample>, notes: &mut Vec<String>) {
    if samples.first().map(|(time, _)| time) > samples.last().map(|(time, _)| time) {
        samples.reverse();
    }
    drop_repeated_hours(samples, notes);
    blank_failed_polls(samples, notes);
}

/// Local time goes through one hour twice on the night when clocks go back.
fn drop_repeated_hours(samples: &mut Vec<Sample>, notes: &mut Vec<String>) {
    let (mut latest, mut noted) = (None, None);
    samples.retain(|(time, _)| {
        let is_again = latest.is_some_and(|latest| *time <= latest && time.duration_until(latest) <= SignedDuration::from_hours(1));
        latest = latest.max(Some(*time));
        let local = TimeZone::UTC.to_datetime(*time);
        let may_go_back = || local.weekday() == Weekday::Sunday && local.hour() <= 3 && [4, 10, 11].contains(&local.month());
        if is_again && may_go_back() && noted.replace(local.date()) != Some(local.date()) {
            notes.push(format!(
                "{} comes twice, as in local time when clocks go back: the second pass is left out, and all times are taken as UTC",
                local.strftime("%F %R")
            ));
        }
        !(is_again && may_go_back())
    });
}

fn blank_failed_polls(samples: &mut [Sample], notes: &mut Vec<String>) {
    let mut runs = Vec::from_iter(samples.chunk_by_mut(|a, b| (a.1 == 0.0) == (b.1 == 0.0)));
    let (mut failed, mut outages) = (Vec::new(), Vec::new());
    for position in 0..runs.len() {
        let is_known = |(_, players): &&Sample| !players.is_nan();
        let before = position.checked_sub(1).and_then(|n| runs[n].iter().rfind(is_known));
        let after = runs.get(position + 1).and_then(|run| run.iter().find(is_known));
        let least = before.into_iter().chain(after).map(|(_, players)| *players).reduce(f64::min);
        let (has_before, is_between) = (before.is_some(), before.is_some() && after.is_some());
        match &mut *runs[position] {
            run @ [(_, 0.0), ..]
                if is_between && least >= Some(BUSY) && run.len() <= MOST_FAILED_POLLS =>
            {
                failed.extend(run.iter().map(|(time, _)| *time));
                run.iter_mut().for_each(|(_, players)| *players = f64::NAN);
            }
            [(time, 0.0), ..] if has_before && least >= Some(BUSY) => outages.push(*time),
            _ => {}
        }
    }
    notes.extend(failed.first().map(|first| {
        format!("a reading of 0 among busy ones is taken for a failed poll, and as blank: {} in all, the first at {first}", failed.len())
    }));
    notes.extend(outages.first().map(|first| {
        format!("the players drop straight to 0 and stay there, which is taken as true: {} times, the first at {first}. Blank those readings if polls failed", outages.len())
    }));
}
