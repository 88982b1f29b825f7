//! Requests and servers that many tests use.

use serde_json::{Value, json};

/// Any Ready server of the fleet `arena`.
pub fn whole() -> Value {
    json!({"gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": "arena"}}]})
}

/// One of the counter `seats`, on an Allocated server if any has room.
pub fn seat() -> Value {
    let free = json!({"seats": {"minAvailable": 1}});
    json!({
        "gameServerSelectors": [{"gameServerState": "ALLOCATED", "counters": free}, {"counters": free}],
        "counters": {"seats": {"action": "Increment", "amount": 1}},
    })
}

/// The status of a server with this many free seats.
pub fn seats(capacity: u32) -> Value {
    json!({"counters": {"seats": {"count": 0, "capacity": capacity}}})
}

pub fn seats_taken(server: &Value) -> u64 {
    server["status"]["counters"]["seats"]["count"].as_u64().unwrap()
}

/// A Fleet whose servers have 10 seats.
pub fn fleet(name: &str, replicas: u32) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "game", "image": "game:1"}]}});
    json!({
        "apiVersion": "agones.dev/v1",
        "kind": "Fleet",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "template": {"spec": crate::merged(seats(10), json!({"template": pod}))}},
    })
}

/// A FleetScaler of the Fleet with the same name, with `more` merged into its spec.
pub fn scaler(name: &str, policy: Value, more: Value) -> Value {
    let sync = json!({"type": "FixedInterval", "fixedInterval": {"seconds": 1}});
    json!({
        "apiVersion": "autoscaling.muster.dev/v1",
        "kind": "FleetScaler",
        "metadata": {"name": name},
        "spec": crate::merged(json!({"fleetName": name, "policy": policy, "sync": sync}), more),
    })
}

/// A FleetRule of the Fleet with the same name, with `more` merged into its spec.
pub fn rule(name: &str, more: Value) -> Value {
    json!({
        "apiVersion": "allocation.muster.dev/v1",
        "kind": "FleetRule",
        "metadata": {"name": name},
        "spec": crate::merged(json!({"fleetName": name}), more),
    })
}

pub fn buffer(size: impl Into<Value>, max: u32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size.into(), "maxReplicas": max}})
}

pub fn adaptive(miss_rate: &str, max: u32) -> Value {
    json!({"type": "Adaptive", "adaptive": {"missRate": miss_rate, "maxReplicas": max}})
}

/// A GameServerAllocationPolicy, which is for this cluster if it has no `port`.
pub fn cluster_policy(name: &str, priority: u32, namespace: &str, port: Option<u16>) -> Value {
    let mut connection = json!({"clusterName": name, "namespace": namespace});
    if let Some(port) = port {
        connection["allocationEndpoints"] = json!([format!("127.0.0.1:{port}")]);
        connection["secretName"] = "peer".into();
    }
    json!({
        "apiVersion": "multicluster.agones.dev/v1",
        "kind": "GameServerAllocationPolicy",
        "metadata": {"name": name, "labels": {"cluster": name}},
        "spec": {"priority": priority, "weight": 100, "connectionInfo": connection},
    })
}

/// The Secret that [`cluster_policy`] names.
pub fn peer_secret(client: &crate::Certificate, server_ca: &str) -> Value {
    let data = json!({"tls.crt": client.chain, "tls.key": client.key, "ca.crt": server_ca});
    json!({"metadata": {"name": "peer"}, "stringData": data})
}

/// Any Ready server of any cluster.
pub fn anywhere() -> Value {
    json!({"multiClusterSetting": {"enabled": true}})
}
