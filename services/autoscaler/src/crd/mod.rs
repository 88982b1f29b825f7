//! The FleetScaler CRD. It is built in code because a CRD cannot refer to one schema twice, and a
//! policy appears in four places.

mod policy;

use muster_serve::crd::{
    Names, conditions, definition, described, int32, name, object, ruled, text, time,
};
use serde_json::{Value, json};

pub(crate) fn crd() -> Value {
    let names = Names { group: "autoscaling.muster.dev", kind: "FleetScaler", short: "fsc" };
    let columns = [
        ("Fleet", "string", ".spec.fleetName", 0),
        ("Current", "integer", ".status.currentReplicas", 0),
        ("Desired", "integer", ".status.desiredReplicas", 0),
        ("Able", "boolean", ".status.ableToScale", 0),
        ("Limited", "boolean", ".status.scalingLimited", 1),
        ("Policy", "string", ".status.lastAppliedPolicy", 1),
        ("Reason", "string", ".status.reason", 0),
    ];
    definition(names, &columns, spec(), status())
}

fn spec() -> Value {
    let interval = object(&[], json!({"seconds": int32(1)}), &[]);
    let sync = object(
        &[],
        json!({"type": {"type": "string", "enum": ["FixedInterval"]}, "fixedInterval": interval}),
        &[],
    );
    let scale_down = json!({
        "delay": described(duration(), "How long a smaller size must stand before the Fleet shrinks to it."),
        "maxStep": described(amount(1), "The most servers, or the largest share, that one shrink removes."),
    });
    let fields = json!({
        "fleetName": described(name(), "The Fleet to scale, in this namespace."),
        "policy": policy::top(),
        "sync": described(sync, "Paces shrinking and webhook calls; every 30 seconds unless set. Growth never waits."),
        "scaleDown": object(&[], scale_down, &[]),
        "paused": {"type": "boolean", "description": "Leave the Fleet's size as it is."},
        "dryRun": {"type": "boolean", "description": "Report the size in the status and in metrics, and do not write it."},
    });
    object(&["fleetName", "policy"], fields, &[])
}

fn status() -> Value {
    let [text, integer, boolean] =
        ["string", "integer", "boolean"].map(|kind| json!({"type": kind}));
    let fields = json!({
        "currentReplicas": integer,
        "desiredReplicas": integer,
        "ableToScale": boolean,
        "scalingLimited": boolean,
        "lastScaleTime": time(),
        "lastAppliedPolicy": text,
        "reason": text,
        "controlledFleet": text,
        "observedGeneration": integer,
        "memory": described(text.clone(), "What an Adaptive policy has learnt, kept for the next leader."),
        "conditions": conditions(),
    });
    object(&[], fields, &[])
}

fn int64(least: i64) -> Value {
    json!({"type": "integer", "format": "int64", "minimum": least})
}

fn amount(least: i64) -> Value {
    json!({"x-kubernetes-int-or-string": true, "minimum": least, "maxLength": 3, "pattern": "^[1-9][0-9]?%$"})
}

fn duration() -> Value {
    ruled(
        text(64),
        &[(
            "self == '' || duration(self) >= duration('0s')",
            "must be a duration such as 90s or 1h30m",
        )],
    )
}
