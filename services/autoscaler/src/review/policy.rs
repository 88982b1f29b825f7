//! The policy that a review is to be answered by.

use muster_model::{Map, Problem, scaler::PolicySpec};
use muster_policy::Policy;
use serde_json::{Value, json};

const ANNOTATION: &str = "muster.dev/policy";

/// A query is a Buffer policy, or an Adaptive one if it has a `missRate`. It wins
/// over the Fleet's annotation.
pub(super) fn find(query: &str, annotations: &Map) -> Result<Policy, String> {
    if !query.is_empty() {
        let unnest = |Problem { field, message }| {
            let field = field.split_once('.').map_or("", |(_block, field)| field);
            format!("the query: {}", Problem::new(field, message))
        };
        return from_query(query).and_then(compile).map_err(unnest);
    }
    let text = annotations.get(ANNOTATION).ok_or(format!(
        "no policy: add ?bufferSize=5&maxReplicas=20 to the webhook's URL, or the annotation {ANNOTATION} to the Fleet"
    ))?;
    muster_serve::yaml::value(text)
        .and_then(compile)
        .map_err(|problem| format!("the annotation {ANNOTATION}: {problem}"))
}

fn from_query(query: &str) -> Result<Value, Problem> {
    let mut fields = serde_json::Map::new();
    for (name, text) in form_urlencoded::parse(query.as_bytes()) {
        let value = serde_json::from_str(&text).unwrap_or_else(|_| text.into());
        Problem::unless(
            fields.insert(name.to_string(), value).is_none(),
            format_args!("query.{name}"),
            "is given twice",
        )?;
    }
    if fields.contains_key("missRate") {
        return Ok(json!({"type": "Adaptive", "adaptive": fields}));
    }
    Ok(json!({"type": "Buffer", "buffer": fields}))
}

fn compile(value: Value) -> Result<Policy, Problem> {
    let policy = Policy::new(&muster_serve::yaml::strictly::<PolicySpec>(&value)?)?;
    Problem::unless(
        !policy.calls_webhooks(),
        "",
        "a policy that arrives in a request may not call a Webhook",
    )?;
    Ok(policy)
}
