//! The command line of `muster-autoscaler`.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};
use muster_model::{Text, duration};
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

    /// The namespace of the Lease [default: that of the pod or the kubeconfig]
    #[arg(long)]
    pub(crate) pod_namespace: Option<Text>,

    /// The Lease that replicas compete for
    #[arg(long, default_value = "muster-autoscaler")]
    pub(crate) lease_name: Text,

    /// How long a leader that has died holds up the next
    #[arg(long, default_value = "15s", value_parser = lease_duration)]
    pub(crate) lease_duration: Duration,

    #[command(flatten)]
    pub(crate) service: ServiceFlags,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the FleetScaler CRD
    Crd,
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?;
    if (1..=3600).contains(&duration.as_secs()) {
        Ok(duration)
    } else {
        Err("must be from 1s to 1h".into())
    }
}
