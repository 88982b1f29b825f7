//! Single servers for the page: a Fleet's by node, and those that a search finds.

use std::collections::BTreeMap;

use muster_model::{Counter, Name, Server, State, Text};
use serde::Serialize;

use crate::{Snapshot, attention::why_abandoned, snapshot::tallies};

/// Past this many servers, a Fleet's remaining nodes are left out.
const MOST_SERVERS: usize = 20_000;
const MOST_FOUND: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    nodes: Vec<NodeRow>,
    servers_left_out: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeRow {
    name: Text,
    is_draining: bool,
    servers: Vec<Tile>,
}

/// An array, since there may be thousands: name, state, percent full, is old, needs attention.
#[derive(Serialize)]
struct Tile(Text, State, Option<u8>, bool, bool);

#[derive(Serialize)]
pub struct Found {
    #[serde(flatten)]
    name: Name,
    state: State,
    /// What matched, unless it was the name.
    by: Option<String>,
}

impl Snapshot {
    pub fn layout(&self, fleet: &Name) -> Layout {
        let group = self.group(fleet);
        // Shorter names first, so that node-2 comes before node-10.
        let mut by_node = BTreeMap::<(usize, &Text), Vec<&Server>>::new();
        for server in group.present() {
            let node = &server.status.node_name;
            by_node.entry((node.len(), node)).or_default().push(server);
        }
        let tile = |server: &Server| {
            let needs_attention =
                group.why_stuck(server).is_some() || why_abandoned(&group, server).is_some();
            let (name, is_old) = (server.meta.name.clone(), group.is_old(server));
            Tile(name, server.status.state, fill(server), is_old, needs_attention)
        };
        let (mut layout, mut room) =
            (Layout { nodes: Vec::new(), servers_left_out: 0 }, MOST_SERVERS);
        for ((_, node), mut servers) in by_node {
            layout.servers_left_out += servers.len().saturating_sub(room);
            servers.sort_by_key(|server| (server.meta.created, &server.meta.name));
            servers.truncate(room);
            room -= servers.len();
            layout.nodes.extend((!servers.is_empty()).then(|| NodeRow {
                name: node.clone(),
                is_draining: group.draining_nodes.contains(node),
                servers: servers.into_iter().map(tile).collect(),
            }));
        }
        layout
    }

    /// Servers by a part of their name, of a label as `key=value`, of a list's value or of a node.
    pub fn search(&self, text: &str) -> Vec<Found> {
        let wanted = text.trim().to_lowercase();
        let mut found = Vec::from_iter(self.servers.iter().filter_map(|server| {
            let (rank, by) = best_fit(server, &wanted)?;
            Some((rank, Found { name: server.meta.full_name(), state: server.status.state, by }))
        }));
        found.sort_by(|(a, x), (b, y)| (a, &x.name).cmp(&(b, &y.name)));
        found.into_iter().take(MOST_FOUND).map(|(_, found)| found).collect()
    }
}

/// Of its fullest list or counter.
fn fill(server: &Server) -> Option<u8> {
    let percent =
        |Counter { count, capacity }| (count as f64 * 100.0 / capacity.max(1) as f64).ceil() as u8;
    tallies(server).map(|(_, tally)| percent(tally).min(100)).max()
}

/// A whole ranks before a part, so that player `ann` comes before `anna`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    Part,
}

/// How well the server fits a search, and by what unless it is by its name.
fn best_fit(Server { meta, status, .. }: &Server, wanted: &str) -> Option<(Fit, Option<String>)> {
    let fit = |text: &str| {
        let text = text.to_lowercase();
        text.contains(wanted).then_some(if text == wanted { Fit::Whole } else { Fit::Part })
    };
    let values =
        status.lists.iter().flat_map(|(key, list)| list.values.iter().map(move |v| (key, v)));
    let values = values
        .filter_map(|(key, value)| Some((fit(value)?, Some(format!("{value} in list {key}")))));
    let labels = meta.labels.iter().filter_map(|(key, value)| {
        let label = format!("{key}={value}");
        Some((fit(&label)?.min(fit(value).unwrap_or(Fit::Part)), Some(label)))
    });
    let node = fit(&status.node_name).map(|rank| (rank, Some(format!("on {}", status.node_name))));
    let name = fit(&meta.name).map(|rank| (rank, None));
    name.into_iter().chain(values).chain(labels).chain(node).min_by_key(|(rank, _)| *rank)
}
