//! What a learner hands on to the next process, as JSON in a FleetScaler's status.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Learner, bursts::Burstiness};

const VERSION: u32 = 1;
/// No rate above this is believed, in units a second.
const HIGHEST_RATE: f64 = 1e9;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    version: u32,
    fleet: String,
    start_up_seconds: Option<f64>,
    /// By the name of their unit.
    flows: BTreeMap<String, StoredFlow>,
}

#[derive(Serialize, Deserialize)]
struct StoredFlow {
    burstiness: Burstiness,
    /// Each is a minute since 1970, and its rate.
    surges: Vec<(i64, f64)>,
}

impl Learner {
    /// Figures are rounded, so that the text seldom changes.
    pub fn memory(&self, fleet: &str) -> String {
        let flows = self.flows.iter().map(|(unit, flow)| {
            let Burstiness { short, long } = flow.history.bursts.burstiness();
            let burstiness = Burstiness { short: round(short, 2), long: round(long, 2) };
            let surges =
                flow.history.surges.minutes().map(|(minute, rate)| (minute, round(rate, 3)));
            (unit.to_string(), StoredFlow { burstiness, surges: surges.collect() })
        });
        let start_up_seconds = self.start_up.believed().map(|seconds| round(seconds, 2));
        let memory = Memory {
            version: VERSION,
            fleet: fleet.into(),
            start_up_seconds,
            flows: flows.collect(),
        };
        serde_json::to_string(&memory).unwrap_or_default()
    }

    /// Adds a stored memory to what this learner has seen itself, for the units that it follows.
    /// That of another Fleet, which a scaler named before, adds nothing.
    pub fn recall(&mut self, text: &str, fleet: &str) -> Result<(), String> {
        let stored: serde_json::Value = serde_json::from_str(text).map_err(|e| e.to_string())?;
        if stored["version"] != VERSION {
            return Err(format!("its version is not {VERSION}"));
        }
        let memory: Memory = serde_json::from_value(stored).map_err(|e| e.to_string())?;
        if memory.fleet != fleet {
            return Ok(());
        }
        if let Some(seconds) = memory.start_up_seconds {
            self.start_up.recall(seconds);
        }
        for (unit, flow) in &mut self.flows {
            let Some(stored) = memory.flows.get(&unit.to_string()) else { continue };
            flow.history.bursts.recall(stored.burstiness);
            for (minute, rate) in &stored.surges {
                flow.history.surges.note(*minute, rate.clamp(0.0, HIGHEST_RATE));
            }
        }
        Ok(())
    }
}

fn round(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}
