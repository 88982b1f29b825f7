//! `muster console`.

use std::net::Ipv4Addr;

use axum::Router;
use clap::Args;
use muster_console::Guard;
use muster_serve::listener::Listener;

use crate::{
    print,
    source::{self, Source},
};

#[derive(Args)]
pub struct Flags {
    /// The port on 127.0.0.1; 0 is any free one
    #[arg(long, default_value_t = 8090)]
    port: u16,

    #[command(flatten)]
    source: source::Flags,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let source = Source::choose(&flags.source).await?;
    source.report().await?;
    match source {
        Source::Local(_, url) => {
            print(format_args!(
                "muster local serves its own page at {url}/ (for the cluster, add --cluster)"
            ));
        }
        Source::Cluster(cluster) => {
            let listener = Listener::bind(Some(Ipv4Addr::LOCALHOST.into()), flags.port, "--port")?;
            print(format_args!(
                "The cluster is at http://{}/ (read-only). Ctrl-C stops.",
                listener.address()
            ));
            let routes = muster_console::routes(cluster, Router::new(), Guard::default());
            listener.serve(routes, Default::default()).await;
        }
    }
    Ok(())
}
