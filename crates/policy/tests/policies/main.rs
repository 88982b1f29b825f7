//! The policies, through their public face.

#![allow(clippy::unwrap_used, clippy::panic)]

mod additions;
mod examples;
mod properties;
mod stepping;
mod validation;

use jiff::Timestamp;
use muster_model::{Counter, Fleet, FleetDemand, List, Map, Nodes, Server, State, scaler::Scaler};
use muster_policy::{Decision, Knowledge, Policy, Situation, WebhookAnswer};
use serde_json::{Value, json};

/// A Fleet whose servers have the counter and the list `seats`, with equal counts.
#[derive(Clone, Debug)]
struct World {
    fleet: Fleet,
    servers: Vec<Server>,
    demand: FleetDemand,
    now: Timestamp,
    webhook: WebhookAnswer,
    nodes: Nodes,
}

fn seats(count: i64, capacity: i64) -> (Map<Counter>, Map<List>) {
    let list =
        List { capacity, values: (0..count.min(1000)).map(|n| n.to_string().into()).collect() };
    (Map::from_iter([("seats", Counter { count, capacity })]), Map::from_iter([("seats", list)]))
}

impl World {
    /// Servers of 10 seats, as (how many, state, seats taken on each).
    fn of(groups: &[(usize, State, i64)]) -> Self {
        Self::sized(0, 10, groups)
    }

    fn sized(template_count: i64, capacity: i64, groups: &[(usize, State, i64)]) -> Self {
        let mut fleet = Fleet::default();
        (fleet.template.counters, fleet.template.lists) = seats(template_count, capacity);
        let each = groups
            .iter()
            .flat_map(|&(many, state, count)| std::iter::repeat_n((state, count), many));
        let servers = Vec::from_iter(each.enumerate().map(|(n, (state, count))| {
            let mut server = fleet.new_server();
            server.meta.name = format!("g{n:03}").into();
            server.status.state = state;
            (server.status.counters, server.status.lists) = seats(count, capacity);
            server
        }));
        fleet.replicas = servers.iter().filter(|server| server.is_live()).count() as i32;
        Self {
            fleet,
            servers,
            demand: FleetDemand::default(),
            now: Timestamp::UNIX_EPOCH,
            webhook: WebhookAnswer::NotYet,
            nodes: Nodes::default(),
        }
    }

    fn at(self, time: &str) -> Self {
        Self { now: time.parse().unwrap(), ..self }
    }

    fn decide<'a>(&self, policy: &'a Policy) -> Decision<'a> {
        let (status, servers) = (self.fleet.count(&self.servers), Vec::from_iter(&self.servers));
        let situation = Situation {
            fleet: &self.fleet,
            status: &status,
            servers: &servers,
            servers_are_guessed: false,
            members: &[],
            terms: None,
            nodes: &self.nodes,
            knowledge: &Knowledge::default(),
            node_load: &|_| 0,
            demand: &self.demand,
        };
        policy.decide(&situation, self.now, Default::default(), |_, _| self.webhook.clone())
    }

    /// The size, and whether it was limited.
    #[track_caller]
    fn size(&self, spec: Value) -> (i32, bool) {
        match self.decide(&policy(spec)) {
            Decision::Size(verdict, _) => (verdict.replicas, verdict.limit.is_some()),
            other => panic!("{other:?}"),
        }
    }

    fn reason(&self, spec: Value) -> String {
        match self.decide(&policy(spec)) {
            Decision::Size(verdict, _) => verdict.reason,
            other => format!("{other:?}"),
        }
    }
}

fn policy(spec: Value) -> Policy {
    Policy::new(&serde_json::from_value(spec).unwrap()).unwrap()
}

fn buffer(size: impl Into<Value>, min: i32, max: i32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size.into(), "minReplicas": min, "maxReplicas": max}})
}

fn counter(size: impl Into<Value>, min: i64, max: i64) -> Value {
    json!({"type": "Counter", "counter": {"key": "seats", "bufferSize": size.into(), "minCapacity": min, "maxCapacity": max}})
}

fn adaptive(miss_rate: &str) -> Value {
    json!({"type": "Adaptive", "adaptive": {"missRate": miss_rate, "maxReplicas": 2000}})
}

/// A new scaler, with the fields of `more` in its spec.
fn scaler(policy: Value, mut more: Value) -> Scaler {
    more["fleetName"] = "arena".into();
    more["policy"] = policy;
    serde_json::from_value(json!({"metadata": {"generation": 1}, "spec": more})).unwrap()
}

fn webhook() -> Value {
    json!({"type": "Webhook", "webhook": {"url": "http://scaler.test/scale"}})
}

fn schedule(between: Value, period: Value) -> Value {
    json!({"type": "Schedule", "schedule": {"between": between, "activePeriod": period, "policy": buffer(5, 0, 20)}})
}

/// `spec` with one more field in the block of its type.
fn with(mut spec: Value, field: &str, value: impl Into<Value>) -> Value {
    let block = spec["type"].as_str().unwrap().to_lowercase();
    spec[block][field] = value.into();
    spec
}
