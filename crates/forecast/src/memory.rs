//! What a learner hands on to the next process, as JSON in a FleetScaler's status.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Learner, bursts::Burstiness, peaks::Rhythm, surges::Surge};

const VERSION: u32 = 1;
/// No rate above this is believed, in units a second.
const HIGHEST_RATE: f64 = 1e9;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    version: u32,
    fleet: String,
    start_up_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_wait_seconds: Option<f64>,
    /// By the name of their unit.
    flows: BTreeMap<String, StoredFlow>,
}

#[derive(Serialize, Deserialize)]
struct StoredFlow {
    burstiness: Burstiness,
    /// Each is a minute since 1970, and its rate.
    surges: Vec<(i64, f64)>,
    /// What each of those minutes took in all. Without it, the rate is taken to have lasted the minute.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    counts: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batches: Option<Rhythm>,
    #[serde(rename = "nodePeaks", skip_serializing_if = "Option::is_none")]
    node_peaks: Option<Rhythm>,
}

impl Learner {
    /// Figures are rounded, so that the text seldom changes.
    pub fn memory(&self, fleet: &str) -> String {
        let flows = self.flows.iter().map(|(unit, flow)| {
            let Burstiness { short, long } = flow.demand.bursts.burstiness();
            let minutes = || flow.demand.surges.minutes();
            let stored = StoredFlow {
                burstiness: Burstiness { short: round(short, 2), long: round(long, 2) },
                surges: minutes().map(|(minute, surge)| (minute, round(surge.rate, 3))).collect(),
                counts: minutes().map(|(_, surge)| round(surge.count, 3)).collect(),
                batches: flow.demand.peaks.rhythm().map(rounded),
                node_peaks: flow.demand.node_peaks.rhythm().map(rounded),
            };
            (unit.to_string(), stored)
        });
        let start_up_seconds = self.start_up.believed().map(|seconds| round(seconds, 2));
        let memory = Memory {
            version: VERSION,
            fleet: fleet.into(),
            start_up_seconds,
            node_wait_seconds: self.start_up.timed_node_wait().map(|seconds| round(seconds, 2)),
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
        self.start_up.recall(memory.start_up_seconds, memory.node_wait_seconds);
        for (unit, flow) in &mut self.flows {
            let Some(stored) = memory.flows.get(&unit.to_string()) else { continue };
            flow.demand.bursts.recall(stored.burstiness);
            let (age, total) = (flow.age(), flow.demand.asked.total());
            stored.batches.inspect(|rhythm| flow.demand.peaks.recall(*rhythm, age, total));
            stored.node_peaks.inspect(|rhythm| flow.demand.node_peaks.recall(*rhythm, age, total));
            for (position, (minute, rate)) in stored.surges.iter().enumerate() {
                let count = stored.counts.get(position).copied().unwrap_or(60.0 * rate);
                let [rate, count] = [*rate, count].map(|value| value.clamp(0.0, HIGHEST_RATE));
                flow.demand.surges.note(*minute, Surge { rate, count });
            }
        }
        Ok(())
    }
}

fn rounded(Rhythm { peak, per_second, longest_pause_seconds, share }: Rhythm) -> Rhythm {
    let [per_second, longest_pause_seconds, share] =
        [per_second, longest_pause_seconds, share].map(|n| round(n, 2));
    Rhythm { peak: peak.ceil(), per_second, longest_pause_seconds, share }
}

fn round(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}
