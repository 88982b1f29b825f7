//! The allocator's `--allocation-log`, in which each request has its own time.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use muster_model::FLEET_LABEL;
use serde::Deserialize;

use crate::{Demand, Trace, some_of};

#[derive(Deserialize)]
struct Line {
    /// When the request ended.
    timestamp: Timestamp,
    outcome: String,
    #[serde(default)]
    selectors: String,
    #[serde(default)]
    latency_ms: f64,
    /// Whether it was a retry, answered with the server that its key had already.
    #[serde(default)]
    replayed: bool,
}

pub(crate) fn is_log(text: &str) -> bool {
    text.contains("latency_ms") && text.contains("selectors") && text.contains("outcome")
}

/// The log's other lines are passed over, and so is whatever `kubectl logs` puts before a line.
pub(crate) fn read(text: &str, wanted: Option<&str>) -> Result<Trace, String> {
    let mut by_fleet = BTreeMap::<String, Vec<Timestamp>>::new();
    let mut unreadable = Vec::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| line.contains("latency_ms")) {
        let json = line.find('{').and_then(|start| line.get(start..)).unwrap_or_default();
        match serde_json::from_str::<Line>(json) {
            Ok(line) if line.replayed => {}
            // The other outcomes are faults, after which a caller sends the request again.
            Ok(line) if ["granted", "no_server", "abandoned"].contains(&line.outcome.as_str()) => {
                by_fleet.entry(line.fleet().to_owned()).or_default().push(line.arrived());
            }
            Ok(_) => {}
            Err(_) => unreadable.push(number),
        }
    }
    let mut notes = Vec::new();
    if let Some(first) = unreadable.first() {
        if by_fleet.is_empty() {
            return Err(format!(
                "line {first}: an allocation log needs one JSON object a line, with its time, as \
                 muster-allocator writes it"
            ));
        }
        notes.push(format!(
            "{} broken lines are left out, the first at line {first}",
            unreadable.len()
        ));
    }
    let names = some_of(by_fleet.keys());
    let mut times = match wanted {
        Some(fleet) => by_fleet
            .remove(fleet)
            .ok_or(format!("no request names that Fleet; they name {names}"))?,
        None if by_fleet.len() > 1 => {
            return Err(format!(
                "has requests for several Fleets: choose one of {names} with --series"
            ));
        }
        None => by_fleet.into_values().next().unwrap_or_default(),
    };
    times.sort();
    let [start, _, ..] = times[..] else { return Err("needs at least two requests".into()) };
    let seconds = times.iter().map(|time| time.duration_since(start).as_secs_f64());
    Ok(Trace { start, demand: Demand::Requests(seconds.collect()), notes })
}

impl Line {
    /// The first that the selectors name; empty if they name none.
    fn fleet(&self) -> &str {
        let mut terms = self.selectors.split([' ', ';']);
        terms.find_map(|term| term.strip_prefix(FLEET_LABEL)?.strip_prefix('=')).unwrap_or_default()
    }

    fn arrived(&self) -> Timestamp {
        let latency = SignedDuration::try_from_secs_f64(self.latency_ms / 1e3).unwrap_or_default();
        self.timestamp.checked_sub(latency).unwrap_or(self.timestamp)
    }
}
