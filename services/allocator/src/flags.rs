//! The command line of `muster-allocator`.

use std::{
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
    time::Duration,
};

use clap::{Args, Parser, Subcommand};
use muster_cluster::WriteRate;
use muster_model::{Mark, Text, duration};
use muster_selection::Handling;
use muster_serve::flags::{ListFlags, ServiceFlags};

/// Grants game servers over gRPC and REST, in place of Agones' allocator service.
///
/// It uses the cluster of KUBECONFIG, or the one that it runs in.
#[derive(Parser)]
#[command(name = "muster-allocator", version)]
pub struct Flags {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    /// The port for REST; -1 is off
    #[arg(long, default_value = "8443", allow_negative_numbers = true, value_parser = port)]
    pub(crate) http_port: Port,

    /// The port for gRPC, which may be the same; -1 is off
    #[arg(long, default_value = "8443", allow_negative_numbers = true, value_parser = port)]
    pub(crate) grpc_port: Port,

    /// Serve plain HTTP, to anyone who can reach the port
    #[arg(long)]
    pub(crate) disable_tls: bool,

    /// Serve TLS, but ask for no client certificate
    #[arg(long)]
    pub(crate) disable_mtls: bool,

    /// The folder of tls.crt and tls.key
    #[arg(long, default_value = "/home/allocator/tls")]
    pub(crate) tls_dir: PathBuf,

    /// The folder of a second tls.crt and tls.key, for callers that dial a name which only it has
    #[arg(long)]
    pub(crate) extra_tls_dir: Option<PathBuf>,

    /// The folder of the *.crt and *.pem files that clients must be, or chain to
    #[arg(long, default_value = "/home/allocator/client-ca")]
    pub(crate) client_ca_dir: PathBuf,

    /// A YAML list of the clients, each with its namespaces, Fleets and rate [default: no limits]
    #[arg(long)]
    pub(crate) clients_file: Option<PathBuf>,

    /// The port on which the API server passes on GameServerAllocation objects; -1 is off
    #[arg(long, default_value = "-1", allow_negative_numbers = true, value_parser = port)]
    pub(crate) api_port: Port,

    /// The folder of that port's tls.crt and tls.key [default: that of --tls-dir]
    #[arg(long)]
    pub(crate) api_tls_dir: Option<PathBuf>,

    /// The API server's own --request-timeout, before which an object's wait ends
    #[arg(long, default_value = "60s", value_parser = time_limit)]
    pub(crate) api_request_timeout: Duration,

    /// End connections gracefully at about this age, so that they spread over replicas; 0 is never
    #[arg(long, default_value = "0s", value_parser = duration::parse)]
    pub(crate) max_connection_age: Duration,

    /// How long an idle HTTP/1.1 connection is kept; set it above a load balancer's own limit
    #[arg(long, default_value = "120s", value_parser = time_limit)]
    pub(crate) idle_timeout: Duration,

    /// The most connections that are kept open; one of HTTP/2 counts as three
    #[arg(long, default_value = "10500")]
    pub(crate) max_connections: NonZeroU32,

    /// Leave /metrics empty, so that only a job that scrapes /muster/metrics counts this pod
    #[arg(long)]
    pub(crate) hide_metrics: bool,

    /// The port on which other replicas pass requests to this one; 0 is any
    #[arg(long, default_value_t = 0)]
    pub(crate) replica_port: u16,

    /// The Lease that picks the replica which decides [default: one for these namespaces]
    #[arg(long)]
    lease_name: Option<Text>,

    #[command(flatten)]
    pub(crate) settings: Settings,

    #[command(flatten)]
    pub(crate) service: ServiceFlags,

    #[command(flatten)]
    pub(crate) unused: Unused,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the FleetRule CRD
    Crd,
}

impl Flags {
    /// Allocators that serve different namespaces must each have a leader.
    pub(crate) fn lease_name(&self) -> Text {
        let mut namespaces = Vec::from_iter(self.service.namespaces.iter().map(Text::as_str));
        namespaces.sort_unstable();
        match &self.lease_name {
            Some(name) => name.clone(),
            None if namespaces.is_empty() => "muster-allocator".into(),
            None => format!("muster-allocator-{:x}", Mark::of(&namespaces).bits()).into(),
        }
    }
}

/// How an allocator behaves, wherever it runs.
#[derive(Parser, Clone)]
pub struct Settings {
    /// The HTTP status when no server fits; the gRPC code follows it
    #[arg(long, default_value_t = 429)]
    pub http_unallocated_status_code: u16,

    /// Pick and answer, but write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,

    /// Log a line for each request
    #[arg(long)]
    pub allocation_log: bool,

    /// Record on each server who allocated it last, for `muster describe`
    #[arg(long)]
    pub record_client: bool,

    /// Record a Kubernetes Event for each allocation, which doubles the writes
    #[arg(long)]
    pub(crate) allocation_events: bool,

    /// Let requests for seats on one server share a write, where no FleetRule says
    #[arg(long)]
    pub(crate) share_writes: bool,

    /// What must fit, unless a request says: seats (added values and Increments), strict (every
    /// action) or lenient (none, as in Agones)
    #[arg(long, default_value = "seats")]
    pub(crate) handling: Handling,

    #[command(flatten)]
    pub lists: ListFlags,

    /// The most writes a second; 0 is no limit
    #[arg(long, default_value_t = 0)]
    pub(crate) api_server_qps: u32,

    /// The most writes at once above that rate; 0 is one second's worth
    #[arg(long, default_value_t = 0)]
    pub(crate) api_server_qps_burst: u32,

    /// The most writes in flight
    #[arg(long, default_value = "64")]
    pub(crate) max_concurrent_writes: NonZeroU16,

    /// The most requests in progress, not counting those that wait for a server
    #[arg(long, default_value = "10000")]
    pub(crate) max_pending_requests: NonZeroU32,

    /// The most requests that wait for a server
    #[arg(long, default_value_t = 10_000)]
    pub(crate) max_waiting_requests: u32,

    /// The time for one call to another cluster
    #[arg(long, default_value = "10s", value_parser = duration::parse)]
    pub(crate) remote_allocation_timeout: Duration,

    /// The time for all calls to one other cluster
    #[arg(long, default_value = "30s", value_parser = duration::parse)]
    pub(crate) total_remote_allocation_timeout: Duration,
}

impl Settings {
    pub(crate) fn write_rate(&self) -> Option<WriteRate> {
        let per_second = NonZeroU32::new(self.api_server_qps)?;
        let burst = NonZeroU32::new(self.api_server_qps_burst).unwrap_or(per_second);
        Some(WriteRate { per_second, burst })
    }

    /// Under a rate, no more than it lets through in a quarter of a second. The rest stay at the desk,
    /// where they keep their order and can expire.
    pub(crate) fn writes_at_once(&self) -> usize {
        let by_rate = self.write_rate().map_or(u32::MAX, |rate| rate.per_second.get().div_ceil(4));
        by_rate.min(self.max_concurrent_writes.get().into()) as usize
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::parse_from([""])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Port(pub Option<u16>);

fn port(text: &str) -> Result<Port, &'static str> {
    match text {
        "-1" => Ok(Port(None)),
        _ => text.parse().map(|port| Port(Some(port))).map_err(|_| "must be 0 to 65535, or -1"),
    }
}

fn time_limit(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?;
    let is_valid = (1..=86_400).contains(&duration.as_secs());
    if is_valid { Ok(duration) } else { Err("must be from 1s to 24h".into()) }
}

macro_rules! unused {
    ($($flag:ident),+) => {
        /// Agones' other flags, so that a command line written for it works here.
        #[derive(Args)]
        pub(crate) struct Unused {
            $(#[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
            $flag: Option<String>,)+
        }

        impl Unused {
            pub fn given(&self) -> impl Iterator<Item = String> {
                let flags = [$(self.$flag.as_ref().map(|_| stringify!($flag))),+];
                flags.into_iter().flatten().map(|flag| format!("--{}", flag.replace('_', "-")))
            }
        }
    };
}

unused!(
    allocation_batch_wait_time,
    feature_gates,
    gcp_project_id,
    processor_grpc_address,
    processor_grpc_port,
    processor_max_batch_size,
    prometheus_exporter,
    stackdriver_exporter,
    stackdriver_labels
);
