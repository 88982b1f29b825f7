//! A made-up launch: a number of players, a rise, and a higher number.

use std::{str::FromStr, time::Duration};

use jiff::Timestamp;
use muster_model::{Problem, duration};

use crate::{Demand, Level, Trace};

const EXAMPLE: &str = "such as from=500,to=5000 or from=500,to=5000,after=10m,over=2m,hold=1h";

#[derive(Clone, Debug, PartialEq)]
pub struct Surge {
    from: f64,
    to: f64,
    after: Duration,
    over: Duration,
    hold: Duration,
}

impl FromStr for Surge {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let players = |value: &str| {
            let wrong = |_| format!("{} is not a number of players", Problem::quote(value));
            value.parse::<u32>().map(f64::from).map_err(wrong)
        };
        let (mut from, mut to) = (None, None);
        let [mut after, mut over, mut hold] = [10, 5, 45].map(Duration::from_mins);
        for term in text.split(',') {
            match term.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
                Some(("from", value)) => from = Some(players(value)?),
                Some(("to", value)) => to = Some(players(value)?),
                Some(("after", value)) => after = duration::parse(value)?,
                Some(("over", value)) => over = duration::parse(value)?,
                Some(("hold", value)) => hold = duration::parse(value)?,
                _ => return Err(format!("must give the players before and after, {EXAMPLE}")),
            }
        }
        let (Some(from), Some(to)) = (from, to) else {
            return Err(format!("needs both from and to, {EXAMPLE}"));
        };
        if over < Duration::from_millis(1) {
            return Err("over must be at least 1ms".into());
        }
        Ok(Self { from, to, after, over, hold })
    }
}

impl Surge {
    pub fn trace(&self, start: Timestamp) -> Trace {
        let Self { from, to, after, over, hold } = *self;
        let corners =
            [(Duration::ZERO, from), (after, from), (after + over, to), (after + over + hold, to)];
        let mut levels = Vec::from(
            corners.map(|(time, players)| Level { seconds: time.as_secs_f64(), players }),
        );
        levels.dedup_by(|next, level| next.seconds == level.seconds);
        Trace { start, demand: Demand::Players(levels), notes: Vec::new() }
    }
}
