//! muster's two CRDs, derived from the types that read them. They have the checks of `RuleSpec` and
//! of `muster-policy` in CEL, so that `kubectl apply` refuses a bad object.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use crate::{
    rule::{RuleSpec, RuleStatus},
    scaler::{PolicySpec, ScalerSpec, ScalerStatus},
    schema::cel,
};

pub fn fleet_rule() -> Value {
    let columns = [
        ("Fleet", "string", ".spec.fleetName", 0),
        ("Nodes", "string", ".spec.drainingNodes", 0),
        ("Builds", "string", ".spec.builds", 0),
        ("Weight", "integer", ".spec.weight", 0),
        ("Active", "string", r#".status.conditions[?(@.type=="Active")].status"#, 0),
        ("Retired", "integer", ".status.retiredServers", 1),
        ("Reclaimed", "integer", ".status.reclaimedServers", 1),
        ("Summary", "string", ".status.summary", 0),
    ];
    let names = ["allocation.muster.dev", "FleetRule", "frule"];
    definition(names, &columns, schema_of::<RuleSpec>(), schema_of::<RuleStatus>())
}

pub fn fleet_scaler() -> Value {
    let columns = [
        ("Fleet", "string", ".spec.fleetName", 0),
        ("Current", "integer", ".status.currentReplicas", 0),
        ("Desired", "integer", ".status.desiredReplicas", 0),
        ("Able", "boolean", ".status.ableToScale", 0),
        ("Limited", "boolean", ".status.scalingLimited", 1),
        ("Policy", "string", ".status.lastAppliedPolicy", 1),
        ("Reason", "string", ".status.reason", 0),
    ];
    let mut spec = schema_of::<ScalerSpec>();
    spec["properties"]["policy"] = policy(&["Schedule", "Chain"]);
    let names = ["autoscaling.muster.dev", "FleetScaler", "fsc"];
    definition(names, &columns, spec, schema_of::<ScalerStatus>())
}

/// A CRD cannot refer to itself, so each level of a policy has its own schema. `nesting` are the
/// kinds allowed at this one that hold other policies.
fn policy(nesting: &[&str]) -> Value {
    let mut schema = schema_of::<PolicySpec>();
    let kinds = [&["Buffer", "Counter", "List", "Adaptive", "Webhook"], nesting].concat();
    // Wasm is in the schema only so that it is refused by name, and not as an unknown field.
    let (named, fields) = ([&kinds[..], &["Wasm"]].concat(), &mut schema["properties"]);
    fields["type"]["enum"] = json!(named);
    if nesting.contains(&"Schedule") {
        let mut scheduled = policy(&[]);
        // Agones caps a buffer that is above its maximum here, and a working manifest must move.
        for block in ["buffer", "counter", "list"] {
            let rules = scheduled["properties"][block]["x-kubernetes-validations"].as_array_mut();
            let is_fit =
                |rule: &Value| rule["message"].to_string().contains("bufferSize must not be above");
            rules.into_iter().for_each(|rules| rules.retain(|rule| !is_fit(rule)));
        }
        fields["schedule"]["properties"]["policy"] = scheduled;
    }
    if nesting.contains(&"Chain") {
        fields["chain"]["items"] = policy(&["Schedule"]);
    }
    let absent = [&["id", "schedule", "chain"][..], &["chain"], &["id"]][nesting.len()];
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|name, _| !absent.contains(&&**name)));
    let needs = kinds
        .iter()
        .map(|kind| format!("(self.type != '{kind}' || has(self.{}))", kind.to_lowercase()));
    let mut schema = Schema::try_from(schema).unwrap_or_default();
    cel(Vec::from_iter(needs).join(" && "), "the block that the type names is missing")(
        &mut schema,
    );
    schema.into()
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let generator =
        settings.with_transform(RecursiveTransform(as_kubernetes_has_it)).into_generator();
    generator.into_root_schema_for::<T>().into()
}

/// Kubernetes drops a null, and stores a default. Only a choice should show its default.
fn as_kubernetes_has_it(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(kind) = fields.get_mut("type").filter(|kind| kind.is_array()) {
        *kind = kind[0].take();
    }
    let format = fields.get("format").and_then(Value::as_str).unwrap_or_default().to_owned();
    let is_choice = fields.contains_key("enum");
    fields.retain(|name, value| match name.as_str() {
        "default" => is_choice && !value.is_null(),
        "format" => ["int64", "date-time"].contains(&&*format),
        "additionalProperties" => value.is_object(),
        name => name != "title",
    });
    fields.extend((format == "date-time").then(|| ("nullable".into(), true.into())));
    if format == "int32" {
        fields.entry("maximum").or_insert(i32::MAX.into());
    }
}

/// Each column is its name, type, path, and priority. Those above 0 are shown only with `-o wide`.
fn definition(
    [group, kind, short]: [&str; 3],
    columns: &[(&str, &str, &str, u8)],
    spec: Value,
    mut status: Value,
) -> Value {
    let (singular, plural) = (kind.to_lowercase(), kind.to_lowercase() + "s");
    let columns = columns.iter().chain(&[("Age", "date", ".metadata.creationTimestamp", 0)]).map(
        |(name, kind, path, priority)| {
            let mut column = json!({"name": name, "type": kind, "jsonPath": path});
            // The API server drops a 0, and the stored CRD would differ from its source.
            if *priority > 0 {
                column["priority"] = (*priority).into();
            }
            column
        },
    );
    // Flux takes an object with no status for one that is done.
    status["default"] = json!({"observedGeneration": -1});
    let schema = json!({"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}});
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
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}
