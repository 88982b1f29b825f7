//! Demand over time, for `muster replay` and `muster-loadtest`.
//!
//! A [`Trace`] is read from a table, a Prometheus query's result or an allocation log, or is made
//! from a [`Surge`]. [`Trace::arrivals`] turns any of them into the times of single requests.

mod arrivals;
mod blemishes;
mod flags;
mod log;
mod prometheus;
mod surge;
mod table;

use std::{
    io::{BufReader, Read},
    time::Duration,
};

pub use arrivals::{Arrivals, Game};
pub use flags::TraceFlags;
use jiff::Timestamp;
pub use surge::Surge;
pub use table::DateOrder;

/// A file's format is told by this much of it.
const HEAD_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub start: Timestamp,
    demand: Demand,
    /// What was assumed or left out in reading it.
    pub notes: Vec<String>,
}

/// Times are in seconds from the start, and in order.
#[derive(Clone, Debug, PartialEq)]
enum Demand {
    /// At least two. The number of players changes evenly from one to the next.
    Players(Vec<Level>),
    /// At least two.
    Requests(Vec<f64>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Level {
    seconds: f64,
    players: f64,
}

/// One reading of the number of players; NaN where it is missing.
type Sample = (Timestamp, f64);

/// What to take from a file that leaves a choice.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// A table's column, a label value of a Prometheus series, or a Fleet in a log.
    pub series: Option<String>,
    pub date_order: Option<DateOrder>,
}

impl Trace {
    /// `text` is UTF-8. It is not held whole.
    pub fn read(mut text: impl Read, choices: &Choices) -> Result<Self, String> {
        let mut bytes = Vec::new();
        text.by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut bytes)
            .map_err(|error| error.to_string())?;
        let (head, series) = (String::from_utf8_lossy(&bytes), choices.series.as_deref());
        let whole = BufReader::new(bytes.as_slice().chain(text));
        if log::is_log(&head) {
            return log::read(whole, series);
        }
        let (mut samples, mut notes) = match head.trim_start().starts_with(['{', '[']) {
            true => (prometheus::read(whole, series)?, Vec::new()),
            false => table::read(&head, whole, choices)?,
        };
        blemishes::mend(&mut samples, &mut notes);
        Self::of_samples(samples, notes)
    }

    /// The number of players at these times.
    pub fn of_players(samples: impl IntoIterator<Item = (Timestamp, f64)>) -> Result<Self, String> {
        Self::of_samples(samples.into_iter().collect(), Vec::new())
    }

    /// Single requests, at these times.
    pub fn of_requests(mut times: Vec<Timestamp>, notes: Vec<String>) -> Result<Self, String> {
        times.sort();
        let [start, _, ..] = times[..] else { return Err("needs at least two requests".into()) };
        let seconds = times.iter().map(|time| time.duration_since(start).as_secs_f64());
        Ok(Self { start, demand: Demand::Requests(seconds.collect()), notes })
    }

    fn of_samples(mut known: Vec<Sample>, mut notes: Vec<String>) -> Result<Self, String> {
        let blank = known.extract_if(.., |(_, players)| players.is_nan()).count();
        if blank > 0 {
            notes.push(format!("{blank} blank readings are bridged by a straight line"));
        }
        known.sort_unstable_by_key(|(time, _)| *time);
        known.dedup();
        if let Some([(time, one), (_, other)]) = known.array_windows().find(|[a, b]| a.0 == b.0) {
            return Err(format!(
                "{time} has both {one} and {other} players: keep one series, and write times in \
                 UTC or with their offset"
            ));
        }
        if let Some((time, players)) = known.iter().find(|(_, n)| !(0.0..=1e10).contains(n)) {
            return Err(format!("{time} has {players} players, which is not a number of players"));
        }
        let [(start, _), _, ..] = known[..] else {
            return Err("needs at least two times with a number of players".into());
        };
        notes.extend(gap_note(&known));
        let levels = known.iter().map(|(time, players)| Level {
            seconds: time.duration_since(start).as_secs_f64(),
            players: *players,
        });
        Ok(Self { start, demand: Demand::Players(levels.collect()), notes })
    }

    pub fn length(&self) -> Duration {
        let last = match &self.demand {
            Demand::Players(levels) => levels.last().map(|level| level.seconds),
            Demand::Requests(times) => times.last().copied(),
        };
        Duration::from_secs_f64(last.unwrap_or_default())
    }

    pub fn end(&self) -> Timestamp {
        self.start.saturating_add(self.length()).unwrap_or(self.start)
    }

    /// The part from `from` to `until`.
    pub fn between(self, from: Timestamp, until: Timestamp) -> Result<Self, String> {
        let (start, end) = (from.max(self.start), until.min(self.end()));
        if start >= end {
            let (first, last) = (self.start, self.end());
            return Err(format!(
                "runs from {first} to {last}, and --from and --until leave none of it"
            ));
        }
        let [from, until] = [start, end].map(|time| time.duration_since(self.start).as_secs_f64());
        let demand = match &self.demand {
            Demand::Players(levels) => {
                let edge = |seconds| Level { seconds, players: players_at(levels, seconds) };
                let inner =
                    levels.iter().filter(|l| from < l.seconds && l.seconds < until).copied();
                let kept = [edge(from)].into_iter().chain(inner).chain([edge(until)]);
                Demand::Players(kept.map(|l| Level { seconds: l.seconds - from, ..l }).collect())
            }
            Demand::Requests(times) => {
                let kept = times.iter().filter(|time| (from..=until).contains(time));
                let kept = Vec::from_iter(kept.map(|time| time - from));
                if kept.len() < 2 {
                    return Err("has fewer than two requests between --from and --until".into());
                }
                Demand::Requests(kept)
            }
        };
        Ok(Self { start, demand, notes: self.notes })
    }
}

/// Speaks of the steps that are far longer than the usual one, as missing rows make them.
fn gap_note(known: &[(Timestamp, f64)]) -> Option<String> {
    let steps =
        || known.array_windows().map(|[(from, _), (to, _)]| (to.duration_since(*from), from, to));
    let mut seconds = Vec::from_iter(steps().map(|(step, ..)| step.as_secs_f32()));
    let middle = seconds.len().checked_sub(1)? / 2;
    let usual = *seconds.select_nth_unstable_by(middle, f32::total_cmp).1;
    let gaps = seconds.iter().filter(|step| **step > 5.0 * usual).count();
    let (_, from, to) = steps().max().filter(|_| gaps > 0)?;
    Some(format!(
        "gaps are bridged by a straight line: {gaps} in all, the longest from {from} to {to}"
    ))
}

fn players_at(levels: &[Level], seconds: f64) -> f64 {
    let around = levels.array_windows().find(|[_, after]| seconds <= after.seconds);
    around.map_or(0.0, |[before, after]| {
        let share = (seconds - before.seconds) / (after.seconds - before.seconds);
        before.players + share * (after.players - before.players)
    })
}

/// Names a few of the choices that a file offers, for an error.
fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = names.into_iter().take(8).map(|name| muster_model::Problem::quote(name.as_ref()));
    Vec::from_iter(quoted).join(", ")
}
