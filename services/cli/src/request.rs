//! From the flags of `muster allocate` to a request and its headers.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use http::HeaderMap;
use muster_client::{IDEMPOTENCY_KEY, Target};
use muster_manifest::Manifests;
use muster_model::{FLEET_LABEL, NAME_LABEL, RequestPriority, duration};
use muster_selection::Handling;
use muster_wire::{
    allocation::AllocationRequest,
    headers::{LATENCIES, Preferences},
};
use serde_json::{Map, Value, json};

use crate::Output;

#[derive(Args)]
pub struct Flags {
    /// A GameServerAllocation manifest
    #[arg(conflicts_with_all = ["fleet", "selector", "seats", "list", "server"])]
    file: Option<PathBuf>,

    /// [default: the file's, or else `default`]
    #[arg(short, long)]
    namespace: Option<String>,

    /// The fleet to take from; give it again for a fallback
    #[arg(long)]
    fleet: Vec<String>,

    /// This very server, whether it is Ready or Allocated
    #[arg(long, value_name = "NAME")]
    server: Option<String>,

    /// Labels that the server must have
    #[arg(short = 'l', long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    selector: Vec<(String, String)>,

    /// Take this many of a counter, on an Allocated server if one has room
    #[arg(long, value_name = "COUNTER=N", value_parser = seats)]
    seats: Option<(String, u64)>,

    /// Add these players to a list, on an Allocated server if one has room
    #[arg(long, value_name = "LIST=ID,ID", value_parser = players)]
    list: Option<(String, Vec<String>)>,

    /// A label to put on the server
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set_label: Vec<(String, String)>,

    /// An annotation to put on the server
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set_annotation: Vec<(String, String)>,

    /// Follow the namespace's GameServerAllocationPolicies to other clusters
    #[arg(long)]
    multi_cluster: bool,

    /// Go to the nearest cluster that has room, by these pings in milliseconds: 'eu=23, us=(95 88)'
    #[arg(long, value_name = "PINGS")]
    latencies: Option<String>,

    /// Use no cluster that is farther than this many milliseconds
    #[arg(long, value_name = "MS", requires = "latencies")]
    max_latency: Option<u32>,

    /// Go farther than this only when waiting cannot help
    #[arg(long, value_name = "MS", requires = "latencies")]
    good_latency: Option<u32>,

    /// From 0 to 9; the higher is served first
    #[arg(long)]
    priority: Option<RequestPriority>,

    /// The same key gets the same server, so that a retry is safe
    #[arg(long)]
    idempotency_key: Option<String>,

    /// Wait this long for a server or, in a lookup, for a change [default: as the Fleet's rule says, or 0s]
    #[arg(long, value_parser = duration::parse)]
    pub wait: Option<Duration>,

    /// Take no server on which any action would not apply in full, such as a Decrement
    #[arg(long)]
    strict: bool,

    /// Take a server even if it cannot seat everyone, as Agones does
    #[arg(long)]
    lenient: bool,

    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    pub output: Output,

    #[command(flatten)]
    pub target: Target,
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("needs an = between its two parts")
}

fn seats(text: &str) -> Result<(String, u64), &'static str> {
    let (counter, count) = pair(text)?;
    Ok((counter, count.parse().map_err(|_| "needs a number; for players in a list, use --list")?))
}

fn players(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (list, ids) = pair(text)?;
    let ids = Vec::from_iter(ids.split(',').map(|id| id.trim().to_owned()));
    if ids.iter().any(String::is_empty) { Err("has an empty id") } else { Ok((list, ids)) }
}

pub fn headers(flags: &Flags) -> anyhow::Result<HeaderMap> {
    let handling = match (flags.strict, flags.lenient) {
        (true, true) => bail!("give --strict or --lenient, not both"),
        (true, _) => Handling::Strict,
        (_, true) => Handling::Lenient,
        _ => Handling::Seats,
    };
    let Flags { priority, max_latency, good_latency, .. } = *flags;
    let wait = flags.wait.map(|wait| Duration::from_secs(wait.as_secs_f64().ceil() as u64));
    let prefer = Preferences {
        wait,
        handling: Some(handling),
        priority,
        max_latency,
        good_latency,
        ..Preferences::default()
    };
    let mut headers = HeaderMap::new();
    headers.insert("prefer", prefer.to_string().parse()?);
    if let Some(latencies) = &flags.latencies {
        headers
            .insert(LATENCIES, latencies.parse().context("--latencies must be one line of text")?);
    }
    if let Some(key) = &flags.idempotency_key {
        let key = key.parse().context("--idempotency-key must be printable text")?;
        headers.insert(IDEMPOTENCY_KEY, key);
    }
    Ok(headers)
}

pub fn request(flags: &Flags) -> anyhow::Result<AllocationRequest> {
    build(flags, flags.seats.is_some() || flags.list.is_some() || flags.server.is_some())
}

/// Flags ask for running matches too.
pub fn search(flags: &Flags) -> anyhow::Result<AllocationRequest> {
    build(flags, true)
}

fn build(flags: &Flags, joins_matches: bool) -> anyhow::Result<AllocationRequest> {
    let mut request = match &flags.file {
        Some(file) => from_file(file)?,
        None => muster_wire::request_from_json(from_flags(flags, joins_matches))?,
    };
    // Agones matches nothing in a request without a namespace.
    let namespace = flags.namespace.clone().unwrap_or(request.namespace);
    request.namespace = if namespace.is_empty() { "default".into() } else { namespace };
    let metadata =
        request.metadata.get_or_insert_with(|| request.meta_patch.take().unwrap_or_default());
    metadata.labels.extend(flags.set_label.iter().cloned());
    metadata.annotations.extend(flags.set_annotation.iter().cloned());
    if flags.multi_cluster || flags.latencies.is_some() {
        request.multi_cluster_setting.get_or_insert_default().enabled = true;
    }
    // Only the allocator knows how long its cluster's lists may be.
    muster_wire::validate_within(&request, i64::MAX)?;
    Ok(request)
}

fn from_file(file: &PathBuf) -> anyhow::Result<AllocationRequest> {
    let Manifests { allocations, errors, .. } =
        Manifests::parse_within(&muster_manifest::read(std::slice::from_ref(file)), i64::MAX);
    if let Some(error) = errors.first() {
        bail!("{error}");
    }
    let count = allocations.len();
    let [request] = allocations.try_into().map_err(|_| {
        anyhow!("{} has {count} GameServerAllocations, and needs one", file.display())
    })?;
    Ok(request)
}

fn from_flags(flags: &Flags, joins_matches: bool) -> Value {
    let named = flags.server.iter().map(|name| (NAME_LABEL.to_owned(), json!(name)));
    let labels: Map<_, _> = flags
        .selector
        .iter()
        .map(|(key, value)| (key.clone(), json!(value)))
        .chain(named)
        .collect();
    let in_fleet = |fleet| {
        labels.clone().into_iter().chain([(FLEET_LABEL.to_owned(), json!(fleet))]).collect()
    };
    let choices = if flags.fleet.is_empty() {
        vec![labels.clone()]
    } else {
        flags.fleet.iter().map(in_fleet).collect()
    };
    let (mut request, mut room) = (json!({}), json!({}));
    if let Some((counter, amount)) = &flags.seats {
        room["counters"] = json!({counter: {"minAvailable": amount}});
        request["counters"] = json!({counter: {"action": "Increment", "amount": amount}});
    }
    if let Some((list, ids)) = &flags.list {
        room["lists"] = json!({list: {"minAvailable": ids.len()}});
        request["lists"] = json!({list: {"addValues": ids}});
    }
    let states: &[&str] = if joins_matches { &["Allocated", "Ready"] } else { &["Ready"] };
    let mut selectors = Vec::new();
    for labels in &choices {
        for state in states {
            let mut selector = room.clone();
            selector["matchLabels"] = json!(labels);
            selector["gameServerState"] = json!(state);
            selectors.push(selector);
        }
    }
    request["selectors"] = selectors.into();
    request
}
