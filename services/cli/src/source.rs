//! Where `status`, `describe` and `console` look: at `muster local`, or at a cluster.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use clap::Args;
use futures_util::future::try_join_all;
use muster_console::{ClusterSource, open_context};
use muster_model::Text;
use muster_report::{Description, Report};
use muster_serve::{causes, tls};
use reqwest::Url;
use serde_json::Value;

const LOCAL: &str = "http://127.0.0.1:8080";

/// With neither flag, it is the `muster local` on this machine if there is one.
#[derive(Args)]
#[group(id = "source")]
pub struct Flags {
    /// Show the `muster local` whose admin port is here: a URL, HOST:PORT or a port
    #[arg(long, value_name = "URL", num_args = 0..=1, default_missing_value = LOCAL, value_parser = admin_url)]
    local: Option<String>,

    /// Show the cluster of the current kubeconfig
    #[arg(long)]
    cluster: bool,

    /// Show this context of the kubeconfig; give it again to see several side by side
    #[arg(long, value_name = "NAME", conflicts_with = "local")]
    context: Vec<String>,

    /// The cluster's namespaces to show [default: all]
    #[arg(short, long, value_delimiter = ',')]
    pub namespaces: Vec<Text>,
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

pub enum Source {
    Local(reqwest::Client, String),
    Cluster(Arc<dyn muster_console::Source>),
}

impl Source {
    /// At least one. Of several, one that is out of reach says so when it is asked.
    pub async fn choose(flags: &Flags) -> anyhow::Result<Vec<Self>> {
        let mut contexts = Vec::from_iter(flags.context.iter());
        contexts.sort_by_key(|name| flags.context.iter().position(|other| other == *name));
        contexts.dedup();
        match contexts[..] {
            [] => return Ok(vec![Self::only(flags).await?]),
            [only] => {
                return Ok(vec![
                    Self::settled(Some(only), flags)
                        .await
                        .map_err(|why| anyhow!("--context {only}: {why}"))?,
                ]);
            }
            _ => {}
        }
        let open = async |context: &String| {
            let cluster = open_context(context, &flags.namespaces).await;
            cluster.map(Self::Cluster).map_err(|why| anyhow!("--context {context}: {why}"))
        };
        try_join_all(contexts.into_iter().map(open)).await
    }

    async fn settled(context: Option<&str>, flags: &Flags) -> Result<Self, String> {
        let cluster =
            ClusterSource::open(context, &flags.namespaces).await.map_err(|why| why.to_string())?;
        cluster.settle().await.map(|()| Self::Cluster(cluster))
    }

    async fn only(flags: &Flags) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::trusting_nothing()?)
            .no_proxy();
        let url = flags.local.as_deref().unwrap_or(LOCAL);
        let local = Self::Local(http.timeout(Duration::from_secs(5)).build()?, url.to_owned());
        if !flags.cluster && (flags.local.is_some() || local.report().await.is_ok()) {
            return Ok(local);
        }
        match Self::settled(None, flags).await {
            Ok(cluster) => Ok(cluster),
            Err(error) if flags.cluster => bail!("{error}"),
            Err(error) => bail!("no `muster local` answers at {LOCAL}, and {error}"),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Local(_, url) => format!("muster local at {url}"),
            Self::Cluster(cluster) => cluster.name(),
        }
    }

    pub async fn report(&self) -> anyhow::Result<Report> {
        match self {
            Self::Cluster(cluster) => {
                Ok(Report::new(&cluster.snapshot().map_err(anyhow::Error::msg)?))
            }
            Self::Local(http, url) => {
                let fetch = async {
                    http.get(format!("{url}/status")).send().await?.error_for_status()?.json().await
                };
                fetch.await.map_err(|error| unanswered(url, &error))
            }
        }
    }

    pub async fn describe(&self, name: &str) -> anyhow::Result<Description> {
        match self {
            Self::Cluster(cluster) => {
                let mut snapshot = cluster.snapshot().map_err(anyhow::Error::msg)?;
                if snapshot.find(name).is_err()
                    && let Some(ended) = cluster.recall(name).await
                {
                    snapshot.ended.insert(ended.server.meta.uid.clone(), ended);
                }
                let server = snapshot.find(name).map_err(anyhow::Error::msg)?;
                let (pod, events) = (cluster.pod(server).await, cluster.events(&server.meta).await);
                Ok(snapshot.describe(server, pod.as_ref(), events))
            }
            Self::Local(http, url) => {
                let asked = Url::parse_with_params(&format!("{url}/api/server"), [("name", name)])?;
                let reply =
                    http.get(asked).send().await.map_err(|error| unanswered(url, &error))?;
                if !reply.status().is_success() {
                    let status = reply.status();
                    let why = reply.text().await?;
                    bail!(
                        "{}",
                        if why.is_empty() { format!("{url} answers {status}") } else { why }
                    );
                }
                Ok(serde_json::from_value(reply.json::<Value>().await?["description"].take())?)
            }
        }
    }
}

fn unanswered(url: &str, error: &reqwest::Error) -> anyhow::Error {
    anyhow!("no `muster local` answers at {url}: {}", causes(error))
}
