//! A Fleet's servers by node, for the page.

use std::collections::BTreeMap;

use muster_model::{Counter, Name, Server, State, Text};
use serde::Serialize;

use crate::{Snapshot, attention::why_abandoned, snapshot::tallies};

/// Past this many servers, a Fleet's remaining nodes are left out.
const MOST_SERVERS: usize = 20_000;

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
    is_dead: bool,
    servers: Vec<Tile>,
}

/// An array, since there may be thousands: name, state, percent full, is old, needs attention.
#[derive(Serialize)]
struct Tile(Text, State, Option<u8>, bool, bool);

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
            let needs_attention = group.why_stuck(server).is_some()
                || group.why_unplayable(server).is_some()
                || why_abandoned(&group, server).is_some();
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
                is_dead: group.dead_nodes.contains(node),
                servers: servers.into_iter().map(tile).collect(),
            }));
        }
        layout
    }
}

/// Of its fullest list or counter.
fn fill(server: &Server) -> Option<u8> {
    let percent =
        |Counter { count, capacity }| (count as f64 * 100.0 / capacity.max(1) as f64).ceil() as u8;
    tallies(server).map(|(_, tally)| percent(tally).min(100)).max()
}
