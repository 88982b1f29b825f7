//! What the types' `schemars` attributes are made of. A field's doc comment is its description.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::json;

pub(crate) const NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
/// It has one of the three ways that base64 can spell "BEGIN CERTIFICATE".
pub(crate) const PEM_IN_BASE64: &str = r"^$|^[A-Za-z0-9+/\s]*(QkVHSU4gQ0VSVElGSUNB|R0lOIENFUlRJRklDQVRF|RUdJTiBDRVJUSUZJQ0FU)[A-Za-z0-9+/=\s]*$";

/// A number from `LEAST` up, or a percentage.
pub(crate) struct Amount<const LEAST: i64>;

impl<const LEAST: i64> JsonSchema for Amount<LEAST> {
    fn schema_name() -> Cow<'static, str> {
        format!("Amount{LEAST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": LEAST, "maxLength": 3, "pattern": "^[1-9][0-9]?%$"})
    }
}

/// A rule in CEL, and the message for when it is false. The API server prices it by the longest text
/// that it might be given, so such texts need a `length`.
pub(crate) fn cel(rule: impl AsRef<str>, message: impl AsRef<str>) -> impl FnMut(&mut Schema) {
    move |schema| {
        let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
        let rule = json!({"rule": rule.as_ref(), "message": message.as_ref()});
        if let Some(rules) = rules.as_array_mut() {
            rules.push(rule.clone());
        }
    }
}

pub(crate) fn duration(schema: &mut Schema) {
    schema.insert("maxLength".into(), 64.into());
    cel(
        "self == '' || duration(self) >= duration('0s')",
        "must be a duration such as 90s or 1h30m",
    )(schema);
}

pub(crate) fn time(schema: &mut Schema) {
    schema.insert("maxLength".into(), 64.into());
    cel("self == '' || timestamp(self) == timestamp(self)", "must be an RFC 3339 time")(schema);
}

pub(crate) fn buffer_range(schema: &mut Schema) {
    let rule = "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize";
    cel(rule, "maxBufferSize must not be below minBufferSize")(schema);
}

/// What Buffer, Counter and List share, given the names of their bounds.
pub(crate) fn headroom(min: &str, max: &str) -> impl FnMut(&mut Schema) {
    move |schema| {
        let percent = "type(self.bufferSize) == string";
        cel(
            format!("!has(self.{min}) || self.{min} <= self.{max}"),
            format!("{min} must not be above {max}"),
        )(schema);
        cel(
            format!("{percent} || self.bufferSize <= self.{max}"),
            format!("bufferSize must not be above {max}"),
        )(schema);
        let is_unbounded =
            format!("{percent} || !(has(self.minBufferSize) || has(self.maxBufferSize))");
        cel(is_unbounded, "minBufferSize and maxBufferSize are only for a percentage")(schema);
        buffer_range(schema);
    }
}

/// Everything of a cron line but that its ranges rise, which the controller reports in the status.
pub(crate) fn cron() -> String {
    let values = [
        "[0-5]?[0-9]",
        "[01]?[0-9]|2[0-3]",
        "0?[1-9]|[12][0-9]|3[01]",
        "0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
        "0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat)",
    ];
    let fields = values.map(|value| {
        let term = format!("([*?]|({value})(-({value}))?)(/0*[1-9][0-9]*)?");
        format!("{term}(,{term})*")
    });
    let named = "@(yearly|annually|monthly|weekly|daily|midnight|hourly|every ([0-9.]+(ns|us|µs|ms|s|m|h))+)";
    format!(r"^\s*({}|{named})?\s*$", fields.join(r"\s+"))
}
