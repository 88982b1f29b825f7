//! The parts that muster's CRDs are built from.

use serde_json::{Value, json};

pub struct Names<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub short: &'a str,
}

/// Each column is its name, type, path, and priority. Those above 0 are shown only with `-o wide`.
pub fn definition(
    Names { group, kind, short }: Names,
    columns: &[(&str, &str, &str, u8)],
    spec: Value,
    status: Value,
) -> Value {
    let (singular, plural) = (kind.to_lowercase(), kind.to_lowercase() + "s");
    let columns = columns.iter().chain(&[("Age", "date", ".metadata.creationTimestamp", 0)]).map(
        |(name, kind, path, priority)| json!({"name": name, "type": kind, "jsonPath": path, "priority": priority}),
    );
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            // Deleting a CRD deletes its objects, so no tool may do it in passing.
            "annotations": {"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": singular, "shortNames": [short]},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": Vec::from_iter(columns),
                "schema": {"openAPIV3Schema": object(&["spec"], json!({"spec": spec, "status": status}), &[])},
            }],
        },
    })
}

pub fn time() -> Value {
    json!({"type": "string", "format": "date-time", "nullable": true})
}

pub fn conditions() -> Value {
    let [text, integer] = ["string", "integer"].map(|kind| json!({"type": kind}));
    let condition = json!({"type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": time(), "observedGeneration": integer});
    json!({
        "type": "array",
        "items": object(&["type", "status"], condition, &[]),
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    })
}

/// `rules` are CEL expressions, each with the message for when it is false.
pub fn object(required: &[&str], properties: Value, rules: &[(&str, &str)]) -> Value {
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    ruled(schema, rules)
}

pub fn ruled(mut schema: Value, rules: &[(&str, &str)]) -> Value {
    if !rules.is_empty() {
        schema["x-kubernetes-validations"] =
            rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message})).collect();
    }
    schema
}

pub fn described(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}

/// The API server prices a rule by the longest text that it might be given.
pub fn text(longest: usize) -> Value {
    json!({"type": "string", "maxLength": longest})
}

pub fn name() -> Value {
    json!({"type": "string", "maxLength": 63, "pattern": r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"})
}

pub fn int32(least: i32) -> Value {
    json!({"type": "integer", "minimum": least, "maximum": i32::MAX})
}
