//! The reply of Prometheus' `/api/v1/query_range`, or its `result` alone, as `promtool` prints it.

use jiff::Timestamp;
use muster_model::{Map, Problem};
use serde::Deserialize;
use serde_json::Value;

use crate::{Sample, some_of};

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    metric: Map,
    values: Vec<(f64, Value)>,
}

pub(crate) fn read(text: &str, wanted: Option<&str>) -> Result<Vec<Sample>, String> {
    let reply: Value = serde_json::from_str(text).map_err(|e| format!("is not valid JSON: {e}"))?;
    if let Some(error) = reply["error"].as_str() {
        return Err(format!("the query failed: {}", Problem::quote(error)));
    }
    let result = reply.pointer("/data/result").or(reply.get("result")).unwrap_or(&reply);
    let all = Vec::<Series>::deserialize(result).map_err(|error| {
        format!("is not the result of a range query, from /api/v1/query_range ({error})")
    })?;
    let is_wanted = |series: &&Series| wanted.is_none_or(|wanted| series.is_called(wanted));
    let names = || some_of(all.iter().map(Series::name));
    match Vec::from_iter(all.iter().filter(is_wanted))[..] {
        [series] => series.values.iter().map(sample).collect(),
        [] if all.is_empty() => Err("the query found no series".into()),
        [] => Err(format!("no series has that label value; there are {}", names())),
        ref several => Err(format!(
            "has {} series: add them up with sum() in the query, or choose one with --series; \
             there are {}",
            several.len(),
            names()
        )),
    }
}

impl Series {
    fn name(&self) -> String {
        Vec::from_iter(self.metric.iter().map(|(key, value)| format!("{key}={value}"))).join(",")
    }

    fn is_called(&self, wanted: &str) -> bool {
        self.name() == wanted
            || self
                .metric
                .iter()
                .any(|(key, value)| value == wanted || format!("{key}={value}") == wanted)
    }
}

fn sample((seconds, value): &(f64, Value)) -> Result<Sample, String> {
    let time = Timestamp::from_millisecond((seconds * 1e3).round() as i64)
        .map_err(|_| format!("{seconds} is not a time in seconds"))?;
    let number = match value {
        Value::Null => Some(f64::NAN),
        Value::String(text) => text.parse().ok(),
        other => other.as_f64(),
    };
    let wrong = || format!("{} at {time} is not a number", Problem::quote(&value.to_string()));
    Ok((time, Some(number.ok_or_else(wrong)?).filter(|number| !number.is_nan())))
}
