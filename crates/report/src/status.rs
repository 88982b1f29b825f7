//! All the Fleets at a glance. Its JSON is that of `muster status -o json`.

use std::{cmp::Reverse, collections::BTreeMap};

use muster_model::{Name, Server, State, Text};
use serde::{Deserialize, Serialize};

use crate::{
    Concern, Ended, Severity, Snapshot,
    attention::{Flagged, concerns, why_abandoned},
    snapshot::Group,
};

/// Of stuck servers, and of abandoned ones.
const MOST_LISTED: usize = 20;
const MOST_FAILED: usize = 5;

pub type States = BTreeMap<State, u32>;

/// `fleets` is required, so that another program's `/status` is not taken for an empty report.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The worst first.
    #[serde(default)]
    pub attention: Vec<Concern>,
    pub fleets: Vec<FleetRow>,
    #[serde(default)]
    pub scalers: Vec<ScalerRow>,
    /// Whether there may be others, that could not be read.
    #[serde(default)]
    pub may_lack_scalers: bool,
    #[serde(default)]
    pub nodes: BTreeMap<Text, States>,
    /// The newest of them.
    #[serde(default)]
    pub stuck: Vec<ServerRow>,
    #[serde(default)]
    pub stuck_in_all: usize,
    /// Allocated servers that are old or empty: the oldest of them.
    #[serde(default)]
    pub abandoned: Vec<ServerRow>,
    #[serde(default)]
    pub abandoned_in_all: usize,
    #[serde(default)]
    pub regions: Vec<RegionRow>,
    #[serde(default)]
    pub notes: Vec<String>,
}

/// A GameServerAllocationPolicy: its cluster's name, in its own namespace.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RegionRow {
    #[serde(flatten)]
    pub name: Name,
    /// The namespace that it asks in.
    pub servers_in: Text,
    pub weight: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetRow {
    /// The name is empty for the servers that are in no Fleet.
    #[serde(flatten)]
    pub name: Name,
    pub desired: Option<i32>,
    pub servers: States,
    /// The current one first.
    pub builds: Vec<BuildRow>,
    /// Those that still have servers of the Fleet.
    pub draining_nodes: BTreeMap<Text, States>,
    pub dead_nodes: BTreeMap<Text, States>,
    pub empty_servers: usize,
    /// The newest of the servers that have lately ended in Error or Unhealthy.
    pub failed: Vec<Text>,
    pub failed_in_all: usize,
    /// What its FleetRule says that it is doing.
    pub rule: Option<String>,
    /// The Fleet in whose overflow it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overflow_of: Option<Text>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BuildRow {
    pub name: Text,
    pub is_current: bool,
    pub servers: States,
}

#[derive(Serialize, Deserialize)]
pub struct ScalerRow {
    #[serde(flatten)]
    pub name: Name,
    pub fleet: Text,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct ServerRow {
    #[serde(flatten)]
    pub name: Name,
    pub state: State,
    pub why: String,
}

impl Report {
    pub fn new(snapshot: &Snapshot) -> Self {
        let groups = snapshot.groups();
        let mut stuck = Vec::new();
        let mut abandoned = Vec::new();
        let mut attention = Vec::new();
        for group in &groups {
            let flag = |server| Some(Flagged { server, why: group.why_stuck(server)? });
            let its_stuck = Vec::from_iter(group.servers.iter().copied().filter_map(flag));
            let flag = |server| Some(Flagged { server, why: why_abandoned(group, server)? });
            let its_abandoned = Vec::from_iter(group.present().filter_map(flag));
            attention.extend(concerns(snapshot, group, &its_stuck, &its_abandoned));
            stuck.extend(its_stuck);
            stuck.extend(
                group.present().filter_map(|server| {
                    Some(Flagged { server, why: group.why_unplayable(server)? })
                }),
            );
            abandoned.extend(its_abandoned);
        }
        attention.extend(snapshot.rejected_edit.iter().map(|why| Concern {
            severity: Severity::Warning,
            fleet: Name::default(),
            title: "The last edit was rejected, and what ran before still runs".into(),
            detail: why.clone(),
            cause: None,
            servers: Vec::new(),
        }));
        attention.sort_by_key(|concern| concern.severity);
        stuck.sort_by_key(|&Flagged { server, .. }| {
            Reverse((server.meta.created, &server.meta.name))
        });
        abandoned
            .sort_by_key(|&Flagged { server, .. }| (server.last_allocated(), &server.meta.name));
        let is_shown = |group: &&Group| group.fleet.is_some() || group.present().next().is_some();
        let mut failed = BTreeMap::<Name, Vec<&Ended>>::new();
        for ended in snapshot
            .ended
            .values()
            .filter(|one| matches!(one.state, State::Error | State::Unhealthy))
        {
            failed.entry(ended.server.group()).or_default().push(ended);
        }
        let row =
            |group: &Group| FleetRow::new(group, failed.remove(&group.name).unwrap_or_default());
        let mut regions = Vec::from_iter(snapshot.policies.iter().map(|policy| RegionRow {
            name: policy.meta.full_name().sibling(policy.cluster()),
            servers_in: policy.connection.namespace.clone(),
            weight: policy.weight,
        }));
        regions.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            attention,
            regions,
            fleets: groups.iter().filter(is_shown).map(row).collect(),
            scalers: scalers(snapshot),
            may_lack_scalers: snapshot.may_lack_scalers,
            nodes: count_by(groups.iter().flat_map(Group::present), |s| Some(&s.status.node_name)),
            stuck_in_all: stuck.len(),
            stuck: listed(stuck),
            abandoned_in_all: abandoned.len(),
            abandoned: listed(abandoned),
            notes: snapshot.notes.clone(),
        }
    }
}

impl FleetRow {
    fn new(group: &Group, mut failed: Vec<&Ended>) -> Self {
        failed.sort_by_key(|ended| Reverse(ended.time));
        let mut servers = States::new();
        for server in group.present() {
            *servers.entry(server.status.state).or_default() += 1;
        }
        let mut builds = count_by(group.present(), Server::build);
        if let Some(current) = group.current_build {
            builds.entry(current.clone()).or_default();
        }
        let mut builds = Vec::from_iter(builds.into_iter().map(|(name, servers)| BuildRow {
            is_current: Some(&name) == group.current_build,
            name,
            servers,
        }));
        builds.sort_by_key(|build| !build.is_current);
        let draining_node =
            |server: &Server| group.draining_nodes.get(&server.status.node_name).copied();
        Self {
            name: group.name.clone(),
            desired: group.fleet.map(|fleet| fleet.replicas),
            servers,
            builds,
            draining_nodes: count_by(group.present(), draining_node),
            dead_nodes: count_by(group.present(), |s| {
                group.dead_nodes.get(&s.status.node_name).copied()
            }),
            empty_servers: group.present().filter(|server| group.is_empty(server)).count(),
            overflow_of: group.overflows_from.clone(),
            failed: failed
                .iter()
                .take(MOST_FAILED)
                .map(|ended| ended.server.meta.name.clone())
                .collect(),
            failed_in_all: failed.len(),
            rule: group.rule.as_ref().map(|rule| rule.status.summary.clone()),
        }
    }
}

fn count_by<'a>(
    servers: impl Iterator<Item = &'a Server>,
    key: impl Fn(&'a Server) -> Option<&'a Text>,
) -> BTreeMap<Text, States> {
    let mut counts = BTreeMap::<Text, States>::new();
    for (key, server) in servers.filter_map(|server| Some((key(server)?, server))) {
        *counts.entry(key.clone()).or_default().entry(server.status.state).or_default() += 1;
    }
    counts
}

fn listed(servers: Vec<Flagged>) -> Vec<ServerRow> {
    let row = |Flagged { server, why }| ServerRow {
        name: server.meta.full_name(),
        state: server.status.state,
        why,
    };
    servers.into_iter().take(MOST_LISTED).map(row).collect()
}

fn scalers(snapshot: &Snapshot) -> Vec<ScalerRow> {
    let mut rows = Vec::from_iter(snapshot.scalers.iter().map(|scaler| ScalerRow {
        name: scaler.meta.full_name(),
        fleet: scaler.spec.fleet_name.clone(),
        reason: match (snapshot.why_unattended(scaler), &scaler.status.reason) {
            (None, reason) => reason.clone(),
            (Some(why), reason) if reason.is_empty() => why,
            (Some(why), reason) => format!("{why}; it last said: {reason}"),
        },
    }));
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows.extend(snapshot.agones_scalers.iter().map(|scaler| ScalerRow {
        name: scaler.meta.full_name(),
        fleet: scaler.fleet().name,
        reason: "a FleetAutoscaler, run by Agones".into(),
    }));
    rows
}
