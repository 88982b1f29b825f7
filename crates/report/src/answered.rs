//! The requests that the page of `muster local` lists.

use jiff::Timestamp;
use muster_model::Text;
use serde::Serialize;

/// One request that has ended.
#[derive(Serialize)]
pub struct Answered {
    pub time: Timestamp,
    pub namespace: Text,
    pub selectors: String,
    pub outcome: &'static str,
    pub server: Option<Text>,
    pub why: Option<String>,
}
