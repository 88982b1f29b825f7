//! The command line of `muster-autoscaler`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use muster_model::Text;
use muster_serve::flags::ServiceFlags;

/// Scales Agones Fleets: as the controller of FleetScalers, and as a FleetAutoscaler's webhook.
///
/// It uses the cluster of KUBECONFIG, or the one that it runs in.
#[derive(Parser)]
#[command(name = "muster-autoscaler", version)]
pub struct Flags {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    /// The port of the webhook, POST /scale
    #[arg(long, default_value_t = 8000)]
    pub(crate) http_port: u16,

    /// A folder of tls.crt and tls.key, to serve the webhook over TLS
    #[arg(long)]
    pub(crate) tls_dir: Option<PathBuf>,

    /// The Lease that replicas compete for
    #[arg(long, default_value = "muster-autoscaler")]
    pub(crate) lease_name: Text,

    #[command(flatten)]
    pub(crate) service: ServiceFlags,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the FleetScaler CRD
    Crd,
}
