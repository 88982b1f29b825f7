//! The command line of `muster local`.

use std::{net::IpAddr, num::NonZeroU32, ops::RangeInclusive, path::PathBuf, time::Duration};

use clap::Args;
use muster_model::{Text, duration};
use muster_nodes::NodeFlags;
use muster_serve::flags::ListFlags;
use tracing::Level;

#[derive(Args, Clone)]
#[command(mut_arg("servers_per_node", |flag| flag.requires("simulate")))]
pub struct Flags {
    /// Manifests, or folders of them; edits are applied live [default: a demo fleet]
    #[arg(value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,

    /// What to run for a Fleet or GameServer whose game container has only an image
    #[arg(long, value_name = "FLEET=PROGRAM", value_parser = command)]
    pub(crate) command: Vec<(Text, Vec<String>)>,

    /// Keep servers in memory, with no processes
    #[arg(long)]
    pub(crate) simulate: bool,

    /// How long a simulated server takes to become Ready [default: no time]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, requires = "simulate")]
    pub(crate) start_up: Option<Duration>,

    /// How long a simulated server stays Allocated before it shuts down [default: for ever]
    #[arg(long = "match", value_name = "DURATION", value_parser = duration::parse, requires = "simulate")]
    pub(crate) match_length: Option<Duration>,

    /// The made-up nodes that servers are spread over [default: 10 with --simulate]; with --servers-per-node, those to begin with [default: 1]
    #[arg(long)]
    pub(crate) nodes: Option<NonZeroU32>,

    /// The most servers in all [default: 500, or 1000000 with --simulate]
    #[arg(long)]
    pub(crate) max_servers: Option<usize>,

    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) bind: IpAddr,

    /// The address that players are given [default: that of --bind]
    #[arg(long)]
    pub(crate) advertise_address: Option<String>,

    /// The port of the allocator, for REST and gRPC
    #[arg(long, default_value_t = 8000)]
    pub(crate) http_port: u16,

    /// The port for the page, /metrics, /live, /ready and `muster status`
    #[arg(long, default_value_t = 8080)]
    pub(crate) admin_port: u16,

    /// The ports that Dynamic and Passthrough take from
    #[arg(long, default_value = "7000-7999", value_parser = port_range)]
    pub(crate) port_range: RangeInclusive<u16>,

    /// Make a CA and certificates in --tls-dir, and admit only their holders
    #[arg(long)]
    pub(crate) mtls: bool,

    /// Where --mtls keeps them
    #[arg(long, default_value = ".muster-tls")]
    pub(crate) tls_dir: PathBuf,

    /// The HTTP status when no server fits; the gRPC code follows it
    #[arg(long, default_value_t = 429)]
    pub(crate) http_unallocated_status_code: u16,

    #[command(flatten)]
    pub(crate) lists: ListFlags,

    /// Log a line for each request
    #[arg(long)]
    pub(crate) allocation_log: bool,

    /// Record on each server who allocated it last, for `muster describe`
    #[arg(long)]
    pub(crate) record_client: bool,

    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_parser = muster_serve::flags::log_level)]
    pub(crate) log_level: Level,

    #[command(flatten)]
    pub(crate) node_pool: NodeFlags,
}

impl Flags {
    /// An address at which this machine reaches what listens on `--bind`.
    pub(crate) fn own_address(&self) -> IpAddr {
        if self.bind.is_unspecified() { [127, 0, 0, 1].into() } else { self.bind }
    }

    pub(crate) fn nodes(&self) -> u32 {
        self.nodes.map_or(if self.node_pool.terms().is_some() { 1 } else { 10 }, NonZeroU32::get)
    }

    pub(crate) fn address(&self) -> String {
        self.advertise_address.clone().unwrap_or_else(|| self.own_address().to_string())
    }

    pub(crate) fn command_for(&self, name: &str) -> Option<&[String]> {
        self.command.iter().rfind(|(fleet, _)| fleet == name).map(|(_, words)| words.as_slice())
    }
}

fn command(text: &str) -> Result<(Text, Vec<String>), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(fleet, line)| Some((fleet.into(), shlex::split(line)?)));
    parsed
        .filter(|(_, words)| !words.is_empty())
        .ok_or("must look like my-fleet='./game --port $(MUSTER_PORT)'")
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let range =
        text.split_once('-').and_then(|(low, high)| Some(low.parse().ok()?..=high.parse().ok()?));
    range.filter(|range| !range.is_empty() && *range.start() > 0).ok_or("must look like 7000-7999")
}
