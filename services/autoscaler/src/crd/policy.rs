//! A policy's schema, with the rules of `muster-policy` in CEL so that `kubectl apply` refuses a
//! bad one.

use serde_json::{Value, json};

use super::{amount, described, duration, int32, int64, name, object, ruled, text};

const BUFFER_RANGE: (&str, &str) = (
    "!has(self.minBufferSize) || !has(self.maxBufferSize) || self.minBufferSize <= self.maxBufferSize",
    "maxBufferSize must not be below minBufferSize",
);

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    InChain,
    InSchedule,
}

pub(super) fn top() -> Value {
    policy(Place::Top)
}

fn policy(place: Place) -> Value {
    let mut blocks = vec![
        ("Buffer", buffer()),
        ("Counter", capacity()),
        ("List", capacity()),
        ("Adaptive", adaptive()),
        ("Webhook", webhook()),
    ];
    if place != Place::InSchedule {
        blocks.push(("Schedule", schedule()));
    }
    if place == Place::Top {
        let chain = json!({"type": "array", "minItems": 1, "maxItems": 32, "items": policy(Place::InChain)});
        let distinct = "self.all(a, !has(a.id) || a.id == '' || self.exists_one(b, has(b.id) && b.id == a.id))";
        blocks.push(("Chain", ruled(chain, &[(distinct, "each entry needs its own id")])));
    }
    let kinds: Vec<_> = blocks.iter().map(|(kind, _)| *kind).chain(["Wasm"]).collect();
    // Wasm is in the schema only so that it is refused by name, and not as an unknown field.
    let mut fields = json!({
        "type": {"type": "string", "enum": kinds},
        "wasm": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    });
    if place == Place::InChain {
        fields["id"] =
            described(text(63), "Names the entry in the status; its position unless set.");
    }
    let mut needs = Vec::new();
    for (kind, block) in blocks {
        let field = kind.to_lowercase();
        needs.push(format!("(self.type != '{kind}' || has(self.{field}))"));
        fields[field] = block;
    }
    let rules = [
        (
            "self.type != 'Wasm'",
            "Wasm policies are not supported: serve the module's logic as a Webhook",
        ),
        (&needs.join(" && "), "the block that the type names is missing"),
    ];
    object(&["type"], fields, &rules)
}

fn buffer() -> Value {
    let reserved = json!({"type": "boolean", "description": "False counts Reserved servers as in use; true unless set."});
    headroom(
        "Replicas",
        &[],
        json!({"minReplicas": int32(0), "maxReplicas": int32(1), "reservedInBuffer": reserved}),
    )
}

fn capacity() -> Value {
    let expression = json!({
        "key": text(317),
        "operator": {"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
        "values": {"type": "array", "items": text(63)},
    });
    let values = (
        "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "only In and NotIn take values, and they need some",
    );
    let selector = json!({
        "matchLabels": {"type": "object", "additionalProperties": text(63)},
        "matchExpressions": {"type": "array", "maxItems": 32, "items": object(&["key", "operator"], expression, &[values])},
    });
    let selector = described(
        object(&[], selector, &[]),
        "Only servers that fit, and can still be allocated, count as free room.",
    );
    let key = json!({"type": "string", "minLength": 1});
    headroom(
        "Capacity",
        &["key"],
        json!({"key": key, "minCapacity": int64(0), "maxCapacity": int64(1), "selector": selector, "partySize": party_size()}),
    )
}

fn party_size() -> Value {
    let size = json!({"type": "integer", "minimum": 1, "maximum": 1_000_000});
    described(size, "Free seats count only where a whole party of this many fits.")
}

fn adaptive() -> Value {
    // From 0.001% to 50%.
    let percent = r"^(0?\.([1-9]|0[1-9]|00[1-9])[0-9]*|([1-9]|[1-4][0-9])(\.[0-9]+)?|50(\.0+)?)%$";
    let miss_rate = json!({"type": "string", "maxLength": 16, "pattern": percent});
    let key = json!({"type": "string", "minLength": 1});
    let fields = json!({
        "missRate": described(miss_rate, "The share of requests that may find no server, from 0.001% to 50%."),
        "minReplicas": int32(0),
        "maxReplicas": int32(1),
        "minBufferSize": described(int64(0), "The least to keep free, in servers or seats; 1 unless set."),
        "maxBufferSize": described(int64(1), "The most to keep free, in servers or seats."),
        "counter": described(key.clone(), "Keep seats of this counter free, and not whole servers."),
        "list": described(key, "Keep seats of this list free, and not whole servers."),
        "partySize": party_size(),
    });
    let rules = [
        (
            "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas",
            "minReplicas must not be above maxReplicas",
        ),
        BUFFER_RANGE,
        ("!(has(self.counter) && has(self.list))", "takes a counter or a list, not both"),
        (
            "!has(self.partySize) || has(self.counter) || has(self.list)",
            "partySize needs a counter or a list",
        ),
    ];
    object(&["missRate", "maxReplicas"], fields, &rules)
}

/// What Buffer, Counter and List share. `unit` ends the names of the bounds.
fn headroom(unit: &str, required: &[&str], mut fields: Value) -> Value {
    fields["bufferSize"] =
        described(amount(0), "How much to keep free: a number, or a percentage of the total.");
    fields["minBufferSize"] = described(int64(0), "The least that a percentage comes to.");
    fields["maxBufferSize"] = described(int64(0), "The most that a percentage comes to.");
    let (min, max) = (format!("min{unit}"), format!("max{unit}"));
    let percent = "type(self.bufferSize) == string";
    let rules = [
        (
            format!("!has(self.{min}) || self.{min} <= self.{max}"),
            format!("{min} must not be above {max}"),
        ),
        (
            format!("{percent} || self.bufferSize <= self.{max}"),
            format!("bufferSize must not be above {max}"),
        ),
        (
            format!(
                "{percent} || !has(self.{min}) || self.{min} == 0 || self.{min} >= self.bufferSize"
            ),
            format!("{min} must be 0 or at least bufferSize"),
        ),
        (
            format!("{percent} || !(has(self.minBufferSize) || has(self.maxBufferSize))"),
            "minBufferSize and maxBufferSize are only for a percentage".into(),
        ),
    ];
    let rules = rules.each_ref().map(|(rule, message)| (rule.as_str(), message.as_str()));
    let rules = [&rules[..], &[BUFFER_RANGE]].concat();
    object(&[required, &["bufferSize", &max]].concat(), fields, &rules)
}

fn webhook() -> Value {
    let port = json!({"type": "integer", "minimum": 1, "maximum": 65535});
    let service = json!({"name": name(), "namespace": text(63), "path": text(2048), "port": port});
    let fields = json!({
        "url": {"type": "string", "maxLength": 2048, "pattern": "^(https?://[^/?# ].*)?$"},
        "service": object(&["name"], service, &[]),
        // One of the three ways that base64 can spell "BEGIN CERTIFICATE".
        "caBundle": {
            "type": "string",
            "description": "PEM certificates in base64, to trust in place of the system's.",
            "pattern": r"^$|^[A-Za-z0-9+/\s]*(QkVHSU4gQ0VSVElGSUNB|R0lOIENFUlRJRklDQVRF|RUdJTiBDRVJUSUZJQ0FU)[A-Za-z0-9+/=\s]*$",
        },
    });
    object(
        &[],
        fields,
        &[(
            "(has(self.url) && self.url != '') != has(self.service)",
            "needs either url or service",
        )],
    )
}

fn schedule() -> Value {
    let time = ruled(
        text(64),
        &[("self == '' || timestamp(self) == timestamp(self)", "must be an RFC 3339 time")],
    );
    let in_order = "!has(self.start) || !has(self.end) || self.start == '' || self.end == '' || timestamp(self.start) <= timestamp(self.end)";
    let zone = "self == '' || timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0";
    let period = json!({
        "timezone": ruled(text(64), &[(zone, "must be an IANA zone")]),
        "startCron": {"type": "string", "maxLength": 256, "pattern": cron()},
        "duration": duration(),
    });
    let fields = json!({
        "between": object(&[], json!({"start": time, "end": time}), &[(in_order, "end must not be before start")]),
        "activePeriod": object(&[], period, &[]),
        "policy": policy(Place::InSchedule),
    });
    object(&["policy"], fields, &[])
}

/// Everything of a cron line but that its ranges rise, which the controller reports in the status.
fn cron() -> String {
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
