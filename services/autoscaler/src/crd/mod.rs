//! The FleetScaler CRD. It is built in code because a CRD cannot refer to one schema twice, and a
//! policy appears in four places.

mod policy;

use serde_json::{Value, json};

pub(crate) fn crd() -> Value {
    let column = |name: &str, kind: &str, path: &str, priority: u8| json!({"name": name, "type": kind, "jsonPath": path, "priority": priority});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": "fleetscalers.autoscaling.muster.dev",
            // Deleting a CRD deletes its objects, so no tool may do it in passing.
            "annotations": {"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"},
        },
        "spec": {
            "group": "autoscaling.muster.dev",
            "scope": "Namespaced",
            "names": {"kind": "FleetScaler", "plural": "fleetscalers", "singular": "fleetscaler", "shortNames": ["fsc"]},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Fleet", "string", ".spec.fleetName", 0),
                    column("Current", "integer", ".status.currentReplicas", 0),
                    column("Desired", "integer", ".status.desiredReplicas", 0),
                    column("Able", "boolean", ".status.ableToScale", 0),
                    column("Limited", "boolean", ".status.scalingLimited", 1),
                    column("Policy", "string", ".status.lastAppliedPolicy", 1),
                    column("Reason", "string", ".status.reason", 0),
                    column("Age", "date", ".metadata.creationTimestamp", 0),
                ],
                "schema": {"openAPIV3Schema": object(&["spec"], json!({"spec": spec(), "status": status()}), &[])},
            }],
        },
    })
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
    let time = json!({"type": "string", "format": "date-time", "nullable": true});
    let condition = json!({"type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": time, "observedGeneration": integer});
    let fields = json!({
        "currentReplicas": integer,
        "desiredReplicas": integer,
        "ableToScale": boolean,
        "scalingLimited": boolean,
        "lastScaleTime": time,
        "lastAppliedPolicy": text,
        "reason": text,
        "controlledFleet": text,
        "observedGeneration": integer,
        "memory": described(text.clone(), "What an Adaptive policy has learnt, kept for the next leader."),
        "conditions": {
            "type": "array",
            "items": object(&["type", "status"], condition, &[]),
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
    });
    object(&[], fields, &[])
}

/// `rules` are CEL expressions, each with the message for when it is false.
fn object(required: &[&str], properties: Value, rules: &[(&str, &str)]) -> Value {
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    ruled(schema, rules)
}

fn ruled(mut schema: Value, rules: &[(&str, &str)]) -> Value {
    if !rules.is_empty() {
        schema["x-kubernetes-validations"] =
            rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message})).collect();
    }
    schema
}

fn described(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}

/// The API server prices a rule by the longest text that it might be given.
fn text(longest: usize) -> Value {
    json!({"type": "string", "maxLength": longest})
}

fn name() -> Value {
    json!({"type": "string", "maxLength": 63, "pattern": r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"})
}

fn int32(least: i32) -> Value {
    json!({"type": "integer", "minimum": least, "maximum": i32::MAX})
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
