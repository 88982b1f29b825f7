//! `muster status`.

use std::{
    io::{IsTerminal, stdout},
    time::Duration,
};

use anyhow::{anyhow, bail};
use clap::Args;
use muster_cluster::{Cluster, Error, Fleets, Kube, Mirror};
use muster_local::report::{Report, ScalerRow, States};
use muster_model::{
    Fleet, Name, Server, Text,
    scaler::{AgonesScaler, Scaler},
};
use muster_serve::{causes, tls};
use tokio::time::sleep;

use crate::{Output, print, table::table};

const LOCAL: &str = "http://127.0.0.1:8080";
const MOST_NODES: usize = 20;

/// It shows the `muster local` on this machine if there is one, and otherwise the cluster.
#[derive(Args)]
pub struct Flags {
    /// Keep showing it as it changes
    #[arg(short, long)]
    watch: bool,

    /// Show the `muster local` whose admin port is here: a URL, HOST:PORT or a port
    #[arg(long, value_name = "URL", num_args = 0..=1, default_missing_value = LOCAL, value_parser = admin_url)]
    local: Option<String>,

    /// Show the cluster of the current kubeconfig
    #[arg(long)]
    cluster: bool,

    /// The cluster's namespaces to show [default: all]
    #[arg(short, long, value_delimiter = ',')]
    namespaces: Vec<Text>,

    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

fn admin_url(text: &str) -> Result<String, &'static str> {
    let url = match text {
        // Even a number that is too large for a port, which a URL would take for an address.
        _ if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            let port: u16 = text.parse().map_err(|_| "a port is at most 65535")?;
            format!("http://127.0.0.1:{port}")
        }
        _ if text.contains("://") => text.trim_end_matches('/').to_owned(),
        _ => format!("http://{text}"),
    };
    let valid = reqwest::Url::parse(&url).is_ok_and(|url| url.scheme() == "http");
    valid.then_some(url).ok_or("must look like http://HOST:PORT, HOST:PORT or PORT")
}

enum Source {
    Local(reqwest::Client, String),
    Cluster(Box<Mirrors>),
}

struct Mirrors {
    fleets: Mirror<Fleet>,
    servers: Mirror<Server>,
    scalers: Mirror<Scaler>,
    agones_scalers: Mirror<AgonesScaler>,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let source = Source::choose(&flags).await?;
    let mut shown = String::new();
    loop {
        let report = source.report().await?;
        let text = match flags.output {
            Output::Json => serde_json::to_string(&report)?,
            Output::Text => format!("{}\n\n{}", source.title(), render(&report)),
        };
        if text != shown {
            let clear =
                flags.watch && stdout().is_terminal() && matches!(flags.output, Output::Text);
            print(format_args!("{}{text}", if clear { "\x1b[H\x1b[2J" } else { "" }));
            shown = text;
        }
        if !flags.watch {
            return Ok(());
        }
        sleep(Duration::from_millis(500)).await;
    }
}

impl Source {
    async fn choose(flags: &Flags) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::trusting_nothing()?)
            .no_proxy();
        let url = flags.local.as_deref().unwrap_or(LOCAL);
        let local = Self::Local(http.timeout(Duration::from_secs(5)).build()?, url.to_owned());
        if !flags.cluster && (flags.local.is_some() || local.report().await.is_ok()) {
            return Ok(local);
        }
        let also = if flags.cluster {
            String::new()
        } else {
            format!("no `muster local` answers at {LOCAL}, and ")
        };
        let kube = Kube::connect(None, "muster", &flags.namespaces, Duration::from_secs(30))
            .await
            .map_err(|error| anyhow!("{also}{error}"))?;
        Ok(Self::Cluster(Box::new(Mirrors {
            fleets: Mirror::start(|sink| kube.watch_fleets(sink)),
            servers: Mirror::start(|sink| kube.watch_servers(sink)),
            scalers: Mirror::start(|sink| kube.watch_scalers(sink)),
            agones_scalers: Mirror::start(|sink| kube.watch_agones_scalers(sink)),
        })))
    }

    fn title(&self) -> String {
        match self {
            Self::Local(_, url) => format!("muster local at {url}"),
            Self::Cluster(_) => "The cluster of the current kubeconfig".into(),
        }
    }

    async fn report(&self) -> anyhow::Result<Report> {
        match self {
            Self::Cluster(mirrors) => mirrors.report().await,
            Self::Local(http, url) => {
                let fetch = async {
                    http.get(format!("{url}/status")).send().await?.error_for_status()?.json().await
                };
                fetch.await.map_err(|error| {
                    anyhow!("no `muster local` answers at {url}: {}", causes(&error))
                })
            }
        }
    }
}

impl Mirrors {
    async fn report(&self) -> anyhow::Result<Report> {
        let Self { fleets, servers, scalers, agones_scalers } = self;
        let watches = [
            ("Fleets", &fleets.watch),
            ("GameServers", &servers.watch),
            ("FleetScalers", &scalers.watch),
            ("FleetAutoscalers", &agones_scalers.watch),
        ];
        for (kind, watch) in watches {
            while watch.check().is_err() {
                match watch.failure() {
                    Some(Error::NoResource) if kind.ends_with("calers") => break,
                    Some(error) => bail!("cannot list {kind}: {error}"),
                    None => sleep(Duration::from_millis(20)).await,
                }
            }
        }
        let mut report = Report::new(
            &fleets.all(),
            &servers.all(),
            &scalers.all(),
            std::time::SystemTime::now().try_into()?,
        );
        report.scalers.extend(agones_scalers.all().iter().map(|scaler| ScalerRow {
            name: scaler.meta.full_name(),
            fleet: scaler.fleet().name,
            reason: "a FleetAutoscaler, run by Agones".into(),
        }));
        Ok(report)
    }
}

fn render(report: &Report) -> String {
    fn section<const N: usize>(
        head: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
        in_all: usize,
    ) -> Option<String> {
        let rows: Vec<_> = rows.collect();
        let more = if in_all > rows.len() {
            format!("\nand {} more", in_all - rows.len())
        } else {
            String::new()
        };
        (!rows.is_empty()).then(|| table([head.map(String::from)].into_iter().chain(rows)) + &more)
    }
    let short = |Name { namespace, name }: &Name| {
        let name = if name.is_empty() { "(no fleet)" } else { name };
        if namespace == "default" { name.to_owned() } else { format!("{namespace}/{name}") }
    };
    let counts = |states: &States| {
        Vec::from_iter(states.iter().map(|(state, count)| format!("{count} {state}"))).join(", ")
    };
    let fleets = report.fleets.iter().map(|f| {
        [short(&f.name), f.desired.map_or("-".into(), |n| n.to_string()), counts(&f.servers)]
    });
    let scalers =
        report.scalers.iter().map(|s| [short(&s.name), s.fleet.to_string(), s.reason.clone()]);
    let nodes = report.nodes.iter().take(MOST_NODES).map(|(node, states)| {
        [if node.is_empty() { "(none yet)" } else { node }.into(), counts(states)]
    });
    let stuck = report.stuck.iter().map(|s| [short(&s.name), s.state.to_string(), s.why.clone()]);
    let sections = [
        section(["FLEET", "DESIRED", "SERVERS"], fleets, 0)
            .or(Some("There are no fleets or servers.".into())),
        section(["SCALER", "FLEET", "REASON"], scalers, 0),
        section(["NODE", "SERVERS"], nodes, report.nodes.len()),
        section(["STUCK", "STATE", "WHY"], stuck, report.stuck_in_all),
    ];
    Vec::from_iter(sections.into_iter().flatten()).join("\n\n")
}
