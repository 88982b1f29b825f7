//! A granted server as the caller sees it.

use muster_model::Server;

use crate::allocation::{
    AllocationResponse,
    allocation_response::{
        CounterStatus, GameServerMetadata, GameServerStatusAddress, GameServerStatusPort,
        ListStatus,
    },
};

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

pub fn reply(Server { meta, status, .. }: &Server) -> AllocationResponse {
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
        source: "local".into(),
        metadata: Some(GameServerMetadata {
            labels: meta.labels.to_strings(),
            annotations: meta.annotations.to_strings(),
        }),
        counters: counters.collect(),
        lists: lists.collect(),
    }
}
