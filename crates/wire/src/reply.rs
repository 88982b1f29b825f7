//! A granted server as the caller sees it.

use muster_model::Server;

use crate::allocation::{
    AllocationResponse,
    allocation_response::{
        CounterStatus, GameServerMetadata, GameServerStatusAddress, GameServerStatusPort,
        ListStatus,
    },
};

pub fn reply(Server { meta, status, .. }: &Server) -> AllocationResponse {
    let ports = status.ports.iter();
    let addresses = status.addresses.iter().map(|address| GameServerStatusAddress {
        r#type: address.kind.to_string(),
        address: address.address.to_string(),
    });
    let counters = status.counters.iter().map(|(key, counter)| {
        let (count, capacity) = (Some(counter.count), Some(counter.capacity));
        (key.to_string(), CounterStatus { count, capacity })
    });
    let lists = status.lists.iter().map(|(key, list)| {
        let values = list.values.iter().map(ToString::to_string).collect();
        (key.to_string(), ListStatus { values, capacity: Some(list.capacity) })
    });
    AllocationResponse {
        game_server_name: meta.name.to_string(),
        ports: ports
            .map(|p| GameServerStatusPort { name: p.name.to_string(), port: p.port })
            .collect(),
        address: status.address.to_string(),
        addresses: addresses.collect(),
        node_name: status.node_name.to_string(),
        source: "local".into(),
        metadata: Some(GameServerMetadata {
            labels: meta.labels.to_strings(),
            annotations: meta.annotations.to_strings(),
        }),
        counters: counters.collect(),
        lists: lists.collect(),
    }
}
