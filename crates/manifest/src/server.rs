//! A GameServer's spec, checked by Agones' rules and with its defaults.

use std::{collections::HashSet, num::NonZeroU16, time::Duration};

use muster_model::{Counter, List, Map, Problem, Scheduling, Text, scaler::Unread};
use serde::Deserialize;

use crate::{
    metadata::Metadata,
    pod::{Pod, PodTemplate},
};

/// Marks a server that runs elsewhere, and is only to be listed.
pub(crate) const DEV_ADDRESS: &str = "agones.dev/dev-address";

/// All that decides what a server is like. When it changes, idle servers are replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub labels: Map,
    pub annotations: Map,
    pub ports: Vec<PortRule>,
    pub health: Health,
    /// Where a game that ignores its variables calls the SDK.
    pub sdk_ports: [u16; 2],
    pub counters: Map<Counter>,
    pub lists: Map<List>,
    pub pod: Pod,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PortRule {
    pub name: Text,
    pub protocol: Protocol,
    /// The port of Static and None; the other policies take any free one.
    pub fixed: Option<u16>,
    pub policy: PortPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PortPolicy {
    #[default]
    Dynamic,
    Static,
    Passthrough,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Udp,
    Tcp,
    TcpUdp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Health {
    pub disabled: bool,
    pub initial_delay_seconds: u32,
    pub period_seconds: u32,
    pub failure_threshold: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ServerSpec {
    container: Option<Text>,
    #[serde(default)]
    ports: Vec<PortSpec>,
    #[serde(default)]
    health: Health,
    #[serde(default)]
    counters: Map<TallySpec>,
    #[serde(default)]
    lists: Map<TallySpec>,
    template: PodTemplate,
    /// No field of Agones', but a common slip for `ports`.
    port_policy: Option<Unread>,
    #[serde(rename = "scheduling")]
    _scheduling: Option<Scheduling>,
    #[serde(default)]
    sdk_server: serde_json::Value,
    #[serde(rename = "players")]
    _players: Option<Unread>,
    #[serde(rename = "eviction")]
    _eviction: Option<Unread>,
    #[serde(rename = "immutableReplicas")]
    _immutable_replicas: Option<Unread>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct PortSpec {
    name: Text,
    port_policy: PortPolicy,
    protocol: Protocol,
    container: Option<Text>,
    container_port: Option<NonZeroU16>,
    host_port: Option<NonZeroU16>,
    #[serde(rename = "range")]
    _range: Option<Unread>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TallySpec {
    capacity: Option<i64>,
    count: Option<i64>,
    values: Option<Vec<Text>>,
}

impl Blueprint {
    pub fn has_fixed_port(&self) -> bool {
        self.ports.iter().any(|port| port.fixed.is_some())
    }

    pub fn dev_address(&self) -> Option<&Text> {
        self.annotations.get(DEV_ADDRESS)
    }
}

impl Protocol {
    pub fn overlaps(self, other: Self) -> bool {
        self == other || self == Self::TcpUdp || other == Self::TcpUdp
    }
}

impl Health {
    /// How long a game may go without calling Health.
    pub fn allowed_silence(self) -> Duration {
        Duration::from_secs(self.period_seconds.saturating_mul(self.failure_threshold).into())
    }

    /// As in Agones, 0 means the default.
    fn with_defaults(self) -> Self {
        let or = |given, default| if given == 0 && !self.disabled { default } else { given };
        Self {
            initial_delay_seconds: or(self.initial_delay_seconds, 5),
            period_seconds: or(self.period_seconds, 5),
            failure_threshold: or(self.failure_threshold, 3),
            ..self
        }
    }
}

impl ServerSpec {
    /// `exported` says that this came from a cluster, which has filled in its ports.
    pub fn blueprint(
        &self,
        metadata: &Metadata,
        exported: bool,
        max_list_capacity: i64,
    ) -> Result<Blueprint, Problem> {
        let misplaced = "belongs inside each port; the list of ports goes under `ports:`";
        Problem::unless(self.port_policy.is_none(), "portPolicy", misplaced)?;
        let pod = self.template.pod(self.container.as_deref())?;
        let mut ports: Vec<PortRule> = Vec::new();
        for (n, spec) in self.ports.iter().enumerate() {
            let rule = spec
                .rule(&ports, &pod, exported, metadata.annotations.contains_key(DEV_ADDRESS))
                .map_err(|problem| problem.under(format!("ports[{n}]")))?;
            ports.push(rule);
        }
        let counters = self.counters.iter().map(|(key, spec)| {
            Ok((key.clone(), spec.counter().map_err(|p| p.under(format!("counters.{key}")))?))
        });
        let lists = self.lists.iter().map(|(key, spec)| {
            Ok((
                key.clone(),
                spec.list(max_list_capacity).map_err(|p| p.under(format!("lists.{key}")))?,
            ))
        });
        let blueprint = Blueprint {
            labels: metadata.labels.clone(),
            annotations: metadata.annotations.clone(),
            health: self.health.with_defaults(),
            sdk_ports: [("grpcPort", 9357), ("httpPort", 9358)].map(|(field, default)| {
                let port = NonZeroU16::deserialize(&self.sdk_server[field]);
                port.map_or(default, u16::from)
            }),
            counters: counters.collect::<Result<_, Problem>>()?,
            lists: lists.collect::<Result<_, Problem>>()?,
            ports,
            pod,
        };
        let all_fixed = blueprint.ports.iter().all(|port| port.fixed.is_some());
        Problem::unless(
            blueprint.dev_address().is_none() || all_fixed,
            "ports",
            format_args!("must be Static with {DEV_ADDRESS}"),
        )?;
        Ok(blueprint)
    }
}

impl PortSpec {
    fn rule(
        &self,
        earlier: &[PortRule],
        pod: &Pod,
        exported: bool,
        is_elsewhere: bool,
    ) -> Result<PortRule, Problem> {
        use PortPolicy::{None as Unmapped, Passthrough, Static};
        let policy = self.port_policy;
        let (needs, takes_no) = (
            format!("is needed with portPolicy {policy:?}"),
            format!("cannot be set with portPolicy {policy:?}"),
        );
        Problem::unless(self.host_port.is_some() || policy != Static, "hostPort", &needs)?;
        Problem::unless(
            self.host_port.is_none() || policy == Static || exported,
            "hostPort",
            &takes_no,
        )?;
        Problem::unless(
            self.container_port.is_some() || policy == Passthrough || is_elsewhere,
            "containerPort",
            &needs,
        )?;
        Problem::unless(
            self.container_port.is_none() || policy != Passthrough || exported,
            "containerPort",
            &takes_no,
        )?;
        let known =
            |name: &Text| name.is_empty() || pod.all().any(|container| container.name == *name);
        Problem::unless(
            self.container.as_ref().is_none_or(known),
            "container",
            "names no container of the template",
        )?;

        let (field, fixed) = match policy {
            Static => ("hostPort", self.host_port.map(u16::from)),
            Unmapped => ("containerPort", self.container_port.map(u16::from)),
            _ => ("", None),
        };
        for other in earlier {
            let clash =
                fixed.is_some() && other.fixed == fixed && other.protocol.overlaps(self.protocol);
            Problem::unless(!clash, field, format_args!("clashes with the port {:?}", other.name))?;
            Problem::unless(
                self.name.is_empty() || other.name != self.name,
                "name",
                "is that of an earlier port",
            )?;
        }
        Ok(PortRule { name: self.name.clone(), protocol: self.protocol, fixed, policy })
    }
}

impl TallySpec {
    fn capacity(&self) -> i64 {
        self.capacity.unwrap_or(1000)
    }

    fn counter(&self) -> Result<Counter, Problem> {
        let counter = Counter { count: self.count.unwrap_or(0), capacity: self.capacity() };
        Problem::unless(self.values.is_none(), "values", "is for a list, not a counter")?;
        Problem::unless(counter.capacity >= 0, "capacity", "must not be negative")?;
        Problem::unless(
            (0..=counter.capacity).contains(&counter.count),
            "count",
            "must be from 0 to the capacity",
        )?;
        Ok(counter)
    }

    fn list(&self, max_capacity: i64) -> Result<List, Problem> {
        let list =
            List { capacity: self.capacity(), values: self.values.clone().unwrap_or_default() };
        Problem::unless(self.count.is_none(), "count", "is for a counter, not a list")?;
        List::check_capacity(list.capacity, max_capacity)?;
        Problem::unless(list.counter().available() >= 0, "values", "are more than the capacity")?;
        let distinct = HashSet::<&Text>::from_iter(&list.values).len() == list.values.len();
        Problem::unless(distinct, "values", "must all differ")?;
        Ok(list)
    }
}
