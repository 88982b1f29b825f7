//! `muster allocate`, `muster release` and `muster lookup`.

use std::time::Duration;

use anyhow::anyhow;
use http::HeaderMap;
use muster_client::{CallError, Reply, Target};
use muster_wire::{
    allocation::AllocationResponse,
    headers::{CLUSTER, UNACKNOWLEDGED},
    json::Full,
    muster::v1::LookupResponse,
};

use crate::{
    Output, print,
    request::{Flags, headers, request},
    table::table,
};

pub const TIMEOUT: Duration = Duration::from_secs(40);

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let (request, client) = (request(&flags)?, flags.target.client()?);
    let reply =
        client.allocate(&request, headers(&flags)?, flags.wait.unwrap_or_default() + TIMEOUT).await;
    let Reply { message, headers } = reply.map_err(|refusal| explain(refusal, &flags.target))?;
    match flags.output {
        Output::Json => print(serde_json::to_string_pretty(&Full(&message))?),
        Output::Text => print(describe(&message, &headers)),
    }
    Ok(())
}

pub async fn release(flags: Flags) -> anyhow::Result<()> {
    let (request, client) = (request(&flags)?, flags.target.client()?);
    let reply = client.release(&request, headers(&flags)?, TIMEOUT).await;
    let reply = reply.map_err(|refusal| explain(refusal, &flags.target))?.message;
    let server = &reply.game_server_name;
    match flags.output {
        Output::Json => print(serde_json::to_string_pretty(&Full(&reply))?),
        Output::Text if server.is_empty() => print("released; it had no server yet"),
        Output::Text if reply.repeated => print(format_args!("already released from {server}")),
        Output::Text if reply.shut_down => {
            print(format_args!("released {server}, and shut it down"))
        }
        Output::Text if !reply.counters_left.is_empty() => print(format_args!(
            "released from {server}; not lowered, since the game may have done so: {}",
            reply.counters_left.join(", ")
        )),
        Output::Text => print(format_args!("released from {server}")),
    }
    Ok(())
}

pub async fn look_up(flags: Flags) -> anyhow::Result<()> {
    let (request, client) = (request(&flags)?, flags.target.client()?);
    let reply =
        client.look_up(&request, headers(&flags)?, flags.wait.unwrap_or_default() + TIMEOUT).await;
    let Reply { message, headers } = reply.map_err(|refusal| explain(refusal, &flags.target))?;
    let LookupResponse { state, server, reason, game_server_name, unreachable } = &message;
    let state = if *unreachable { format!("{state}, but its node is dead") } else { state.clone() };
    match (flags.output, server) {
        (Output::Json, _) => print(serde_json::to_string_pretty(&Full(&message))?),
        (_, Some(server)) => print(format_args!("{state}\n{}", describe(server, &headers))),
        _ if reason.is_empty() => print(state),
        _ if game_server_name.is_empty() => print(format_args!("{state}: {reason}")),
        _ => print(format_args!("{state}: {reason}, on {game_server_name}")),
    }
    Ok(())
}

pub fn explain(CallError { message, notes, silence }: CallError, target: &Target) -> anyhow::Error {
    let advice = silence.map(|silence| target.advice(silence).to_owned());
    anyhow!("{}", [vec![message], notes, Vec::from_iter(advice)].concat().join("\n  "))
}

/// An address as it stands before a port.
pub fn host(address: &str) -> String {
    if address.contains(':') { format!("[{address}]") } else { address.into() }
}

fn describe(reply: &AllocationResponse, headers: &HeaderMap) -> String {
    let host = host(&reply.address);
    let mut rows = vec![
        ["server".into(), reply.game_server_name.clone()],
        ["node".into(), reply.node_name.clone()],
    ];
    rows.extend(
        reply
            .ports
            .iter()
            .map(|port| [format!("port {}", port.name), format!("{host}:{}", port.port)]),
    );
    if reply.ports.is_empty() {
        rows.push(["address".into(), host]);
    }
    let of = |count: i64, capacity: Option<i64>| format!("{count} of {}", capacity.unwrap_or(0));
    rows.extend(
        reply
            .counters
            .iter()
            .map(|(key, c)| [format!("counter {key}"), of(c.count.unwrap_or(0), c.capacity)]),
    );
    rows.extend(
        reply.lists.iter().map(|(key, list)| {
            [format!("list {key}"), of(list.values.len() as i64, list.capacity)]
        }),
    );
    if reply.source != "local" {
        rows.push(["source".into(), reply.source.clone()]);
    }
    for (label, header) in [("cluster", CLUSTER), ("unacknowledged", UNACKNOWLEDGED)] {
        let value = headers.get(header).and_then(|value| value.to_str().ok());
        rows.extend(value.map(|value| [label.into(), value.into()]));
    }
    table(rows)
}
