//! What a rule supplies for requests that do not say it themselves.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;
use crate::{Map, Problem, RequestPriority, Text, check_annotation_key, check_label, schema::cel};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = cel("!has(self.wait) || duration(self.wait) <= duration('10m')", "wait must be at most 10m"))]
pub struct Requests {
    /// How long a request waits for a server, as with Prefer: wait.
    pub wait: Option<Period>,
    /// The annotation or label of a request's metadata that names its match. A request that repeats another with this value is a retry.
    pub key_from: Option<KeyFrom>,
    /// The first entry that fits the labels which a request sets gives it its priority.
    #[schemars(length(max = Requests::MOST_PRIORITIES))]
    pub priorities: Vec<LabelPriority>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = cel("has(self.annotation) != has(self.label)", "needs either annotation or label"))]
pub struct KeyFrom {
    #[schemars(length(min = 1, max = 317))]
    pub annotation: Option<Text>,
    #[schemars(length(min = 1, max = 317))]
    pub label: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelPriority {
    /// With none, it fits every request.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>", extend("additionalProperties" = {"type": "string", "maxLength": 63}))]
    pub match_labels: Map,
    pub priority: RequestPriority,
}

impl Requests {
    pub const LONGEST_WAIT: Duration = Duration::from_secs(600);
    const MOST_PRIORITIES: usize = 32;

    /// For a request that sets these labels.
    pub fn priority_of(&self, labels: &Map) -> Option<RequestPriority> {
        let fits = |entry: &&LabelPriority| {
            entry.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        };
        self.priorities.iter().find(fits).map(|entry| entry.priority)
    }

    /// The name of the label or annotation that a key is made from, if a request gives it a value.
    pub fn key_name(&self, labels: &Map, annotations: &Map) -> Option<&Text> {
        let KeyFrom { annotation, label } = self.key_from.as_ref()?;
        let (name, among) = match annotation {
            Some(name) => (name, annotations),
            None => (label.as_ref()?, labels),
        };
        among.get(name).is_some_and(|value| !value.is_empty()).then_some(name)
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        let is_short = self.wait.is_none_or(|wait| wait.0 <= Self::LONGEST_WAIT);
        Problem::unless(is_short, "wait", "must be at most 10m")?;
        let checked = match self.key_from.as_ref().map(|from| (&from.annotation, &from.label)) {
            None => Ok(()),
            Some((Some(annotation), None)) => check_annotation_key(annotation),
            Some((None, Some(label))) => check_label(label, ""),
            Some(_) => Err("needs either annotation or label".into()),
        };
        checked.map_err(|why| Problem::new("keyFrom", why))?;
        let are_few = self.priorities.len() <= Self::MOST_PRIORITIES;
        Problem::unless(are_few, "priorities", "must be at most 32")?;
        self.priorities.iter().enumerate().try_for_each(|(n, entry)| {
            let checked =
                entry.match_labels.iter().try_for_each(|(key, value)| check_label(key, value));
            checked.map_err(|why| Problem::new(format!("priorities[{n}].matchLabels"), why))
        })
    }
}
