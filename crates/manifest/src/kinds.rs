//! One object, by its kind.

use muster_model::{
    ClusterPolicy, Connection, Fleet, Name, Node, Priority, Problem, Scheduling, Template, Text,
    rule::{Rule, RuleSpec},
    scaler::{Scaler, ScalerKind, ScalerSpec, Unread},
};
use muster_policy::Plan;
use muster_serve::yaml::{client_list, strictly};
use muster_wire::allocation::AllocationRequest;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Blueprint, Rollout, metadata::Metadata, rollout::Strategy, server::ServerSpec};

const KINDS: [(&str, &str); 7] = [
    ("Fleet", "agones.dev/v1"),
    ("GameServer", "agones.dev/v1"),
    ("FleetAutoscaler", "autoscaling.agones.dev/v1"),
    ("FleetScaler", "autoscaling.muster.dev/v1"),
    ("FleetRule", "allocation.muster.dev/v1"),
    ("GameServerAllocation", "allocation.agones.dev/v1"),
    ("GameServerAllocationPolicy", "multicluster.agones.dev/v1"),
];

pub(crate) enum Resource {
    Workload(Box<Workload>),
    Scaler(ScalerKind, Box<Scaler>),
    Allocation(Box<AllocationRequest>),
    Rule(Box<Rule>),
    Policy(Box<ClusterPolicy>),
    Node(Box<Node>),
    /// Only checked: it is for `muster-allocator --clients-file`.
    ClientList,
    Other,
}

/// A Fleet, or a lone GameServer.
#[derive(Clone, PartialEq)]
pub struct Workload {
    /// The same from one reading of the files to the next.
    pub key: Text,
    pub name: Name,
    /// What its servers' names start with; `None` when its one server has `name` itself.
    pub prefix: Option<Text>,
    pub fleet: Option<Fleet>,
    pub blueprint: Blueprint,
    pub rollout: Rollout,
    /// What to mark the Allocated servers that the Fleet has no more room for with.
    pub overflow: Option<Metadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Object<S> {
    #[serde(rename = "apiVersion")]
    _api_version: Unread,
    #[serde(rename = "kind")]
    _kind: Unread,
    #[serde(default)]
    metadata: Metadata,
    spec: S,
    status: Option<Unread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct FleetSpec {
    #[serde(default)]
    replicas: i32,
    #[serde(default)]
    scheduling: Scheduling,
    #[serde(default)]
    priorities: Vec<Priority>,
    #[serde(default)]
    strategy: Strategy,
    allocation_overflow: Option<Metadata>,
    template: ServerTemplate,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerTemplate {
    #[serde(default)]
    metadata: Metadata,
    spec: ServerSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PolicySpec {
    priority: i32,
    weight: u64,
    #[serde(default)]
    connection_info: Connection,
}

/// Returns the object with its kind and name.
pub(crate) fn read(value: &Value, max_list_capacity: i64) -> Result<(String, Resource), Problem> {
    Problem::unless(
        value.is_object(),
        "",
        "is not a Kubernetes object, with apiVersion, kind and spec",
    )?;
    if value.get("kind").is_none() && value.get("clients").is_some() {
        let names = client_list(value)?.clients.into_iter().map(|client| client.name);
        return Ok((format!("clients {}", Vec::from_iter(names).join(", ")), Resource::ClientList));
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, api_version, metadata) =
        (text(&value["kind"]), text(&value["apiVersion"]), &value["metadata"]);
    Problem::unless(!kind.is_empty(), "kind", "is missing")?;
    let namespace = metadata["namespace"].as_str().filter(|name| !["", "default"].contains(name));
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
    let title = format!(
        "{kind} {}{name}",
        namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default()
    );

    if (kind.as_str(), api_version.as_str()) == ("Node", "v1") {
        let node = Node::deserialize(value).map_err(|error| Problem::new("", error))?;
        return Ok((title, Resource::Node(Box::new(node))));
    }
    let is_ours = ["agones", "muster"].iter().any(|group| api_version.contains(group))
        || !api_version.contains('/');
    let near = KINDS
        .iter()
        .find(|(known, _)| strsim::levenshtein(&known.to_lowercase(), &kind.to_lowercase()) <= 2);
    let Some(&(known, known_version)) = near.filter(|_| is_ours) else {
        return Ok((title, Resource::Other));
    };
    Problem::unless(kind == known, "kind", format_args!("did you mean {known}?"))?;
    Problem::unless(
        api_version == known_version,
        "apiVersion",
        format_args!("must be {known_version} for a {kind}"),
    )?;
    let resource = match known {
        "Fleet" => Resource::Workload(Box::new(fleet(object(value)?, max_list_capacity)?)),
        "GameServer" => {
            Resource::Workload(Box::new(lone_server(object(value)?, max_list_capacity)?))
        }
        "GameServerAllocation" => {
            Resource::Allocation(Box::new(allocation(object(value)?, max_list_capacity)?))
        }
        "GameServerAllocationPolicy" => Resource::Policy(Box::new(policy(object(value)?)?)),
        "FleetRule" => Resource::Rule(Box::new(rule(object(value)?)?)),
        "FleetAutoscaler" if let Some(field) = addition(&value["spec"]) => {
            let why = "is only in a FleetScaler, and Agones would drop it; change the kind and apiVersion";
            return Err(Problem::new(field, why).under("spec"));
        }
        "FleetAutoscaler" => {
            Resource::Scaler(ScalerKind::Agones, Box::new(scaler(object(value)?)?))
        }
        _ => Resource::Scaler(ScalerKind::Muster, Box::new(scaler(object(value)?)?)),
    };
    Ok((title.trim_end().to_owned(), resource))
}

/// The path of a field that a FleetScaler has and a FleetAutoscaler lacks.
fn addition(value: &Value) -> Option<String> {
    const ADDED: [&str; 10] = [
        "overflow",
        "dryRun",
        "paused",
        "scaleDown",
        "minBufferSize",
        "maxBufferSize",
        "reservedInBuffer",
        "selector",
        "partySize",
        "adaptive",
    ];
    let under = |parent: String, inner: &Value| {
        Some(Problem::new(addition(inner)?, "").under(parent).field)
    };
    match value {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(n, item)| under(format!("[{n}]"), item))
        }
        Value::Object(fields) => fields.iter().find_map(|(field, inner)| {
            if ADDED.contains(&field.as_str()) {
                Some(field.clone())
            } else {
                under(field.clone(), inner)
            }
        }),
        _ => None,
    }
}

fn object<S: DeserializeOwned>(value: &Value) -> Result<Object<S>, Problem> {
    let object: Object<S> = strictly(value)?;
    object.metadata.check().map_err(|problem| problem.under("metadata"))?;
    Ok(object)
}

fn fleet(
    Object { metadata, spec, .. }: Object<FleetSpec>,
    max_list_capacity: i64,
) -> Result<Workload, Problem> {
    let (meta, FleetSpec { replicas, scheduling, priorities, template, .. }) =
        (metadata.meta()?, &spec);
    Problem::unless(*replicas >= 0, "spec.replicas", "must not be negative")?;
    spec.allocation_overflow
        .iter()
        .try_for_each(Metadata::check)
        .map_err(|p| p.under("spec.allocationOverflow"))?;
    template.metadata.check().map_err(|problem| problem.under("spec.template.metadata"))?;
    let blueprint = template
        .spec
        .blueprint(&template.metadata, false, max_list_capacity)
        .map_err(|p| p.under("spec.template.spec"))?;
    let Blueprint { labels, counters, lists, .. } = blueprint.clone();
    let (template, priorities) = (Template { labels, counters, lists }, priorities.clone());
    Ok(Workload {
        key: Text::default(),
        name: meta.full_name(),
        prefix: Some(format!("{}-", meta.name).into()),
        rollout: if blueprint.has_fixed_port() {
            Rollout::Recreate
        } else {
            spec.strategy.rollout()
        },
        fleet: Some(Fleet {
            meta,
            replicas: *replicas,
            scheduling: *scheduling,
            priorities,
            template,
            ..Fleet::default()
        }),
        overflow: spec.allocation_overflow,
        blueprint,
    })
}

fn lone_server(
    Object { metadata, spec, status, .. }: Object<ServerSpec>,
    max_list_capacity: i64,
) -> Result<Workload, Problem> {
    Ok(Workload {
        key: Text::default(),
        name: metadata.meta()?.full_name(),
        prefix: metadata.name.is_empty().then(|| metadata.generate_name.clone()),
        fleet: None,
        blueprint: spec
            .blueprint(&metadata, status.is_some(), max_list_capacity)
            .map_err(|problem| problem.under("spec"))?,
        rollout: Rollout::Recreate,
        overflow: None,
    })
}

fn scaler(Object { metadata, spec, .. }: Object<ScalerSpec>) -> Result<Scaler, Problem> {
    Plan::new(&spec).map_err(|problem| problem.under("spec"))?;
    Ok(Scaler { meta: metadata.meta()?, spec, ..Scaler::default() })
}

fn rule(Object { metadata, spec, .. }: Object<RuleSpec>) -> Result<Rule, Problem> {
    spec.check().map_err(|problem| problem.under("spec"))?;
    Ok(Rule { meta: metadata.meta()?, spec, ..Rule::default() })
}

fn policy(Object { metadata, spec, .. }: Object<PolicySpec>) -> Result<ClusterPolicy, Problem> {
    let PolicySpec { priority, weight, connection_info: connection } = spec;
    Problem::unless(priority >= 0, "spec.priority", "must not be negative")?;
    Problem::unless(
        !connection.namespace.is_empty(),
        "spec.connectionInfo.namespace",
        "is missing",
    )?;
    Ok(ClusterPolicy { meta: metadata.meta()?, priority, weight, connection })
}

fn allocation(
    Object { metadata, mut spec, .. }: Object<serde_json::Map<String, Value>>,
    max_list_capacity: i64,
) -> Result<AllocationRequest, Problem> {
    spec.insert("namespace".into(), json!(metadata.namespace));
    let request = muster_wire::request_from_spec(spec.into()).and_then(|request| {
        muster_wire::validate_within(&request, max_list_capacity).map(|_| request)
    });
    request.map_err(muster_wire::object::in_spec)
}
