//! A *build* is a GameServerSet: the servers that were made from one version of a Fleet's template.
//!
//! Agones takes the set whose template equals the Fleet's as current. It compares them as Go values,
//! and writes the set's from one. So here too an absent field equals an empty one, and `0.5` equals
//! `500m`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;
use serde_json::Value;

use crate::{Map, Meta, Object, quantity};

/// The fields of a pod that hold a quantity, or a map of them.
const QUANTITIES: [&str; 5] = ["limits", "requests", "overhead", "sizeLimit", "divisor"];

/// The fields of a pod that are pointers in Go, so that `false` or 0 differs from leaving them out.
const OPTIONAL: [&str; 18] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "defaultMode",
    "enableServiceLinks",
    "fsGroup",
    "hostUsers",
    "mode",
    "optional",
    "priority",
    "privileged",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
];

/// Equal for equal templates, within one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TemplateHash(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct ServerSet {
    pub meta: Meta,
    pub template: TemplateHash,
    /// Those that its template gives each server.
    pub labels: Map,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
}

impl From<Stored> for ServerSet {
    fn from(Stored { metadata, spec }: Stored) -> Self {
        let labels = Map::deserialize(&spec["template"]["metadata"]["labels"]).unwrap_or_default();
        Self { meta: metadata, labels, template: TemplateHash::of(&spec["template"]) }
    }
}

impl Object for ServerSet {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl TemplateHash {
    pub(crate) fn of(template: &Value) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(plain(template, false)))
    }
}

/// The value with its quantities as numbers, and all that is empty as null.
fn plain(value: &Value, is_quantity: bool) -> Value {
    let plain = match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, inner)| {
                let is_given =
                    OPTIONAL.contains(&name.as_str()) && (*inner == 0 || *inner == false);
                let is_quantity = is_quantity || QUANTITIES.contains(&name.as_str());
                (name.clone(), if is_given { inner.clone() } else { plain(inner, is_quantity) })
            });
            fields.filter(|(_, inner)| !inner.is_null()).collect()
        }
        Value::Array(items) => items.iter().map(|item| plain(item, false)).collect(),
        _ if is_quantity => match quantity::read(value) {
            Some(0) => Value::Null,
            Some(billionths) => billionths.to_string().into(),
            None => value.clone(),
        },
        other => other.clone(),
    };
    let is_empty = match &plain {
        Value::Object(fields) => fields.is_empty(),
        Value::Array(items) => items.is_empty(),
        other => *other == "" || *other == 0.0 || *other == false,
    };
    if is_empty { Value::Null } else { plain }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_as_typed_equals_itself_as_go_writes_it_and_no_other() {
        let typed = |image: &str, cpu: Value| {
            let resources = json!({"requests": {"cpu": cpu, "memory": "1.4Gi"}});
            let containers = json!([{"name": "game", "image": image, "resources": resources}]);
            TemplateHash::of(&json!({"spec": {"template": {"spec": {"containers": containers}}}}))
        };
        let resources = json!({"requests": {"cpu": "500m", "memory": "1503238553600m"}});
        let game = json!({"name": "game", "image": "game:1", "resources": resources, "env": null});
        let pod = json!({"metadata": {"creationTimestamp": null}, "spec": {"containers": [game]}});
        let spec = json!({"health": {"disabled": false}, "sdkServer": {}, "template": pod});
        let written = TemplateHash::of(&json!({"metadata": {}, "spec": spec}));
        assert_eq!([typed("game:1", json!(0.5)), typed("game:1", json!("0.5"))], [written; 2]);
        assert_ne!(typed("game:2", json!(0.5)), written);
        assert_ne!(typed("game:1", json!(1)), written);
    }

    #[test]
    fn false_and_zero_make_another_build_only_where_go_keeps_them() {
        let is_another =
            |pod| TemplateHash::of(&json!({"spec": pod})) != TemplateHash::of(&json!({}));
        assert!(is_another(json!({"automountServiceAccountToken": false})));
        assert!(is_another(json!({"securityContext": {"runAsUser": 0}})));
        assert!(!is_another(json!({"hostNetwork": false, "hostPort": 0, "divisor": "0"})));
    }
}
