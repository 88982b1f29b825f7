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
        "spec": {"replicas": replicas, "template": {"spec": muster_tests::merged(seats(10), json!({"template": pod}))}},
    })
}
