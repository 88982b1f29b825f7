//! A granted server as the caller sees it.

use muster_model::{Address, Counter, List, Meta, Port, Server, State, Status};

use crate::allocation::{
    AllocationResponse,
    allocation_response::{
        CounterStatus, GameServerMetadata, GameServerStatusAddress, GameServerStatusPort,
        ListStatus,
    },
};
use crate::muster::v1::FoundServer;

/// About how many bytes [`reply`] takes when it is encoded.
pub fn reply_size(Server { meta, status, .. }: &Server) -> usize {
    const BASE: usize = 512;
    const PER_COUNTER: usize = 64;
    const PER_VALUE: usize = 3;
    let values = status.lists.values().flat_map(|list| &list.values);
    let values: usize = values.map(|value| value.len() + PER_VALUE).sum();
    let metadata = meta.labels.bytes() + meta.annotations.bytes();
    BASE + metadata + values + status.counters.len() * PER_COUNTER
}

/// `source` is the endpoint of the cluster that granted it, if that is another.
pub fn reply(Server { meta, status, .. }: &Server, source: Option<&str>) -> AllocationResponse {
    let ports = status.ports.iter();
    let addresses = status.addresses.iter().map(|address| GameServerStatusAddress {
        r#type: address.kind.as_str().into(),
        address: address.address.as_str().into(),
    });
    let counters = status.counters.iter().map(|(key, counter)| {
        let (count, capacity) = (Some(counter.count), Some(counter.capacity));
        (key.as_str().into(), CounterStatus { count, capacity })
    });
    let lists = status.lists.iter().map(|(key, list)| {
        let values = list.values.iter().map(|value| value.as_str().into()).collect();
        (key.as_str().into(), ListStatus { values, capacity: Some(list.capacity) })
    });
    AllocationResponse {
        game_server_name: meta.name.as_str().into(),
        ports: ports
            .map(|p| GameServerStatusPort { name: p.name.as_str().into(), port: p.port })
            .collect(),
        address: status.address.as_str().into(),
        addresses: addresses.collect(),
        node_name: status.node_name.as_str().into(),
        source: source.unwrap_or("local").into(),
        metadata: Some(GameServerMetadata {
            labels: meta.labels.to_strings(),
            annotations: meta.annotations.to_strings(),
        }),
        counters: counters.collect(),
        lists: lists.collect(),
    }
}

/// A server as a search shows it, without muster's own annotations.
pub fn found(server: &Server) -> FoundServer {
    let AllocationResponse {
        game_server_name,
        ports,
        address,
        node_name,
        source,
        mut metadata,
        addresses,
        counters,
        lists,
    } = reply(server, None);
    if let Some(metadata) = &mut metadata {
        metadata.annotations.retain(|key, _| !key.starts_with("muster.dev/"));
    }
    let (state, cluster) = (server.status.state.to_string(), String::new());
    FoundServer {
        game_server_name,
        ports,
        address,
        node_name,
        source,
        metadata,
        addresses,
        counters,
        lists,
        state,
        cluster,
    }
}

/// The server that another cluster has granted.
pub fn server_of(reply: AllocationResponse) -> Server {
    let GameServerMetadata { labels, annotations } = reply.metadata.unwrap_or_default();
    let (labels, annotations) = (labels.into_iter().collect(), annotations.into_iter().collect());
    let counter = |c: CounterStatus| Counter {
        count: c.count.unwrap_or(0),
        capacity: c.capacity.unwrap_or(0),
    };
    let list = |l: ListStatus| List {
        capacity: l.capacity.unwrap_or(0),
        values: l.values.into_iter().map(Into::into).collect(),
    };
    let addresses = reply.addresses.into_iter();
    let status = Status {
        state: State::Allocated,
        node_name: reply.node_name.into(),
        address: reply.address.into(),
        addresses: addresses
            .map(|a| Address { kind: a.r#type.into(), address: a.address.into() })
            .collect(),
        ports: reply
            .ports
            .into_iter()
            .map(|p| Port { name: p.name.into(), port: p.port })
            .collect(),
        counters: reply.counters.into_iter().map(|(key, one)| (key, counter(one))).collect(),
        lists: reply.lists.into_iter().map(|(key, one)| (key, list(one))).collect(),
        reason: None,
    };
    let meta = Meta { name: reply.game_server_name.into(), labels, annotations, ..Meta::default() };
    Server { meta, status, ..Server::default() }
}

#[cfg(test)]
mod tests {
    use muster_model::Map;

    use super::*;

    #[test]
    fn the_derived_json_of_a_grant_is_protobufs() {
        let mut server = Server::default();
        server.meta.name = "a\"b".into();
        server.meta.labels = [("k", "v")].into_iter().collect();
        server.status.ports = [Port { name: "game".into(), port: 7 }].into_iter().collect();
        server.status.addresses =
            [Address { kind: "ExternalIP".into(), address: "::1".into() }].into_iter().collect();
        server.status.counters = Map::from_iter([("c", Counter { count: 0, capacity: i64::MAX })]);
        server.status.lists = Map::from_iter([(
            "l",
            List { capacity: 2, values: ["é".into()].into_iter().collect() },
        )]);
        for grant in [reply(&server, None), reply(&Server::default(), Some("far"))] {
            let by_reflection = serde_json::to_string(&crate::json::Full(&grant)).unwrap();
            assert_eq!(serde_json::to_string(&grant).unwrap(), by_reflection);
        }
    }
}
