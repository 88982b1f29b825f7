//! One server: all that is known of it, and what its Fleet's rule will do to it.

use jiff::Timestamp;
use muster_model::{
    Cause, Counter, List, Map, Name, Pod, Port, Server, State, Text, duration::brief, near_within,
};
use serde::{Deserialize, Serialize};

use crate::{Ended, Ending, Snapshot, attention::why_abandoned, rule_effects::rule_effects};

/// Its JSON is that of `muster describe -o json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    #[serde(flatten)]
    pub name: Name,
    /// When it was described.
    pub time: Timestamp,
    pub state: State,
    pub is_being_deleted: bool,
    #[serde(default)]
    pub ended: Option<Ending>,
    pub created: Timestamp,
    /// Why it is stuck, or may be abandoned.
    pub trouble: Option<String>,
    pub fleet: Option<Text>,
    pub build: Option<Text>,
    pub is_old_build: bool,
    pub node: Text,
    pub is_node_draining: bool,
    #[serde(default)]
    pub is_node_dead: bool,
    pub address: Text,
    pub ports: Vec<Port>,
    pub counters: Map<Counter>,
    pub lists: Map<List>,
    pub labels: Map,
    pub annotations: Map,
    pub last_allocated: Option<Timestamp>,
    pub allocated_by: Option<String>,
    /// What its FleetRule does or will do to it, a sentence each.
    pub rule: Vec<String>,
    pub events: Vec<EventRow>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EventRow {
    pub time: Timestamp,
    pub warning: bool,
    pub reason: Text,
    pub message: Text,
}

impl Snapshot {
    /// `name` may be `NAMESPACE/NAME`.
    pub fn find(&self, name: &str) -> Result<&Server, String> {
        let (namespace, name) = name.split_once('/').map_or((None, name), |(a, b)| (Some(a), b));
        let here = || self.with_ended().filter(|s| namespace.is_none_or(|n| s.meta.namespace == n));
        let mut found = Vec::from_iter(here().filter(|server| server.meta.name == name));
        found.sort_by_key(|server| (&server.meta.namespace, server.meta.created));
        match found[..] {
            [first, .., last] if first.meta.namespace != last.meta.namespace => Err(format!(
                "several namespaces have a server {name}: ask for {} or {}",
                first.meta.full_name(),
                last.meta.full_name()
            )),
            [.., newest] => Ok(newest),
            [] => {
                // Servers' names differ in only a few letters, so more than one slip is another server.
                let near = near_within(1, name, here().map(|server| server.meta.name.as_str()));
                let advice = near.map_or("it may have ended a while ago".into(), |near| {
                    format!("did you mean {near}?")
                });
                Err(format!("there is no server {}; {advice}", muster_model::Problem::quote(name)))
            }
        }
    }

    /// `pod` is the server's own, if that has been read.
    pub fn describe(
        &self,
        server: &Server,
        pod: Option<&Pod>,
        events: Vec<EventRow>,
    ) -> Description {
        let (group, Server { meta, status, .. }) = (self.group(&server.group()), server);
        // A server that is about to crash like those before it has nothing wrong with it yet.
        let is_down = !server.is_allocatable() && !server.is_protected();
        let crashes = group.trouble().filter(|one| is_down && one.cause == Cause::Crashing);
        let own = status.reason.as_ref().map(Text::to_string).or(group.why_stuck_with(server, pod));
        let ended = self.ended.get(&meta.uid).map(Ended::ending);
        let trouble = own
            .or(crashes.map(|one| one.words))
            .or_else(|| group.why_unplayable(server))
            .or_else(|| why_abandoned(&group, server));
        let is_there = self.servers.iter().any(|other| other.meta.uid == meta.uid);
        let rule = group
            .rule
            .iter()
            .filter(|_| is_there)
            .flat_map(|rule| rule_effects(&group, rule, server));
        Description {
            name: meta.full_name(),
            time: self.time,
            state: status.state,
            is_being_deleted: is_there && meta.deleted.is_some(),
            ended,
            created: meta.created,
            trouble: trouble.filter(|_| is_there),
            fleet: server.fleet().cloned(),
            build: server.build().cloned(),
            is_old_build: group.is_old(server),
            node: status.node_name.clone(),
            is_node_draining: group.draining_nodes.contains(&status.node_name),
            is_node_dead: group.dead_nodes.contains(&status.node_name),
            address: status.address.clone(),
            ports: status.ports.to_vec(),
            counters: status.counters.clone(),
            lists: status.lists.clone(),
            labels: meta.labels.clone(),
            annotations: meta.annotations.clone(),
            last_allocated: server.last_allocated().and_then(|stamp| stamp.parse().ok()),
            allocated_by: server.allocated_by().map(str::to_owned),
            rule: rule.collect(),
            events,
        }
    }
}

impl Description {
    pub fn ago(&self, time: Timestamp) -> String {
        format!("{} ago", brief(self.time.duration_since(time).try_into().unwrap_or_default()))
    }

    /// For people: a heading and a text each.
    pub fn facts(&self) -> Vec<[String; 2]> {
        let marked = |text: &str, is_marked, mark| {
            if is_marked { format!("{text} ({mark})") } else { text.into() }
        };
        let mut facts = Vec::new();
        let mut add = |heading: &str, text: String| facts.push([heading.to_owned(), text]);
        add("State", marked(self.state.name(), self.is_being_deleted, "being deleted"));
        if let Some(Ending { time, how }) = &self.ended {
            add("Ended", format!("{}, at {}: {how}", self.ago(*time), time.strftime("%T UTC")));
        }
        if let Some(trouble) = &self.trouble {
            add("Trouble", trouble.clone());
        }
        add("Created", self.ago(self.created));
        add("Fleet", self.fleet.as_deref().unwrap_or("none").into());
        if let Some(build) = &self.build {
            add("Build", marked(build, true, if self.is_old_build { "old" } else { "current" }));
        }
        let node = if self.node.is_empty() { "none yet" } else { &self.node };
        let trouble = if self.is_node_dead { "dead" } else { "draining" };
        add("Node", marked(node, self.is_node_draining || self.is_node_dead, trouble));
        for Port { name, port } in &self.ports {
            add(format!("Port {name}").trim_end(), format!("{}:{port}", self.address));
        }
        for (key, List { capacity, values }) in self.lists.iter() {
            let count = format!("{} of {capacity}", values.len());
            let text =
                if values.is_empty() { count } else { format!("{count}: {}", values.join(", ")) };
            add(&format!("List {key}"), text);
        }
        for (key, Counter { count, capacity }) in self.counters.iter() {
            add(&format!("Counter {key}"), format!("{count} of {capacity}"));
        }
        add("Last allocated", self.last_allocation());
        for sentence in &self.rule {
            add("Rule", sentence.clone());
        }
        let labels =
            Vec::from_iter(self.labels.iter().map(|(key, value)| format!("{key}={value}")));
        add("Labels", labels.join(", "));
        facts
    }

    fn last_allocation(&self) -> String {
        match (self.last_allocated, &self.allocated_by) {
            (None, _) => "never".into(),
            (Some(time), Some(client)) => format!("{}, by {client}", self.ago(time)),
            (Some(time), None) => {
                format!("{}; to see by whom, turn on --record-client", self.ago(time))
            }
        }
    }
}
