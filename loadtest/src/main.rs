//! Drives any Agones-compatible allocator, and audits what it granted.

mod audit;
mod cluster;
mod drive;
mod pace;
mod report;
mod workload;

use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::{Parser, ValueEnum};
use muster_client::Target;
use muster_model::duration;

use crate::{cluster::Cluster, pace::Pace, report::Report, workload::Workload};

/// Drives any Agones-compatible allocator, and audits what it granted.
///
/// It really allocates, and releases nothing: use a fleet made for the purpose. The exit code is 1
/// if any request failed or the audit found a mismatch.
#[derive(Parser)]
#[command(name = "muster-loadtest", version, after_help = EXAMPLES)]
struct Flags {
    #[command(flatten)]
    workload: Workload,

    #[command(flatten)]
    pace: Pace,

    /// First create this many Ready GameServers, with no pods, in the cluster of KUBECONFIG
    #[arg(long, value_name = "SERVERS")]
    seed: Option<u32>,

    /// The seats on each seeded server
    #[arg(long, default_value_t = 100, requires = "seed")]
    seats: u32,

    /// How long to leave the allocator to see the seeded servers
    #[arg(long, default_value = "2s", value_parser = duration::parse, requires = "seed")]
    settle: Duration,

    /// Compare the grants with the GameServers in the cluster of KUBECONFIG
    #[arg(long)]
    audit: bool,

    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,

    #[command(flatten)]
    target: Target,
}

const EXAMPLES: &str = "\
Examples:
  muster-loadtest --fleet demo --requests 3
  muster-loadtest --grpc --fleet demo --rate 500 --requests 5000
  muster-loadtest --fleet demo --surge from=150,to=1500,after=10s,over=30s,hold=1m --match 30s
  muster-loadtest --url https://allocator:8443 --cacert ca.crt --cert tls.crt --key tls.key \\
    --namespace bench --fleet arena --workload seats --seed 200 --audit -o json";

/// The less that a request costs here, the more of the machine is left for the allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(muster_serve::flags::parse()).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::from(2)
        }
    }
}

async fn run(flags: Flags) -> anyhow::Result<bool> {
    let workload = &flags.workload;
    let request = workload.request()?;
    let timetable = flags.pace.timetable()?;
    if let Some(servers) = flags.seed {
        Cluster::connect(workload).await?.seed(servers, flags.seats).await?;
        tokio::time::sleep(flags.settle).await;
    }
    let audited = if flags.audit { Some(Cluster::connect(workload).await?) } else { None };
    let before = match &audited {
        Some(cluster) => cluster.taken().await?,
        None => audit::Taken::new(),
    };
    let run = drive::run(&flags.target, workload, request, &flags.pace, timetable).await?;
    let mismatched = match &audited {
        Some(cluster) => Some(audit::mismatches(&run.granted, &before, &cluster.taken().await?)),
        None => None,
    };
    let report = Report::new(&run, audit::repeats(&run.granted, workload.kind), mismatched);
    let text = match flags.output {
        Output::Text => report.to_string(),
        Output::Json => serde_json::to_string(&report)? + "\n",
    };
    std::io::stdout().write_all(text.as_bytes()).context("cannot print the report")?;
    Ok(report.is_clean())
}
