//! What only the page of `muster local` has: requests, and games' output.

use std::collections::VecDeque;

use jiff::Timestamp;
use muster_model::Text;
use serde::Serialize;

/// One request that waits, or has ended.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answered {
    pub id: u64,
    pub time: Timestamp,
    /// The server's.
    pub namespace: Text,
    pub selectors: String,
    pub outcome: &'static str,
    pub server: Option<Text>,
    pub why: Option<String>,
    /// For a request for several clusters: where it went, and the worst player's ping there.
    pub cluster: Option<Text>,
    pub ping: Option<f64>,
    /// The cluster that it would rather have had, and why it did not get that.
    pub wanted: Option<Text>,
    pub spill_reason: Option<&'static str>,
}

/// The last that a server's processes printed.
#[derive(Clone, Default, Serialize)]
pub struct Transcript {
    /// How many lines came before these.
    pub dropped: usize,
    pub lines: VecDeque<Printed>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Printed {
    pub text: String,
    pub is_stderr: bool,
}
