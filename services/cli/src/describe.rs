//! `muster describe`.

use anyhow::ensure;
use clap::Args;
use futures_util::future::join_all;
use muster_report::Description;

use crate::{
    Output, print,
    source::{self, Source},
    table::table,
};

#[derive(Args)]
pub struct Flags {
    /// The server's name, or NAMESPACE/NAME
    server: String,

    #[command(flatten)]
    source: source::Flags,

    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

pub async fn run(Flags { server, mut source, output }: Flags) -> anyhow::Result<()> {
    // A user may have rights in that namespace alone.
    let server = match (server.split_once('/'), &source.namespaces[..]) {
        (Some((namespace, _)), _) => {
            source.namespaces = vec![namespace.into()];
            server
        }
        (None, [namespace]) => format!("{namespace}/{server}"),
        (None, _) => server,
    };
    let sources = Source::choose(&source).await?;
    let answers = join_all(sources.iter().map(|source| source.describe(&server))).await;
    let (mut has_found, mut failures) = (false, Vec::new());
    for (source, answer) in sources.iter().zip(answers) {
        let cluster = (sources.len() > 1).then(|| source.name());
        match (answer, output) {
            (Ok(description), Output::Json) => {
                let mut json = serde_json::to_value(&description)?;
                if let Some(name) = cluster {
                    json["cluster"] = name.into();
                }
                print(format_args!("{json:#}"));
            }
            (Ok(description), Output::Text) => print(render(cluster, &description)),
            (Err(why), _) => {
                failures.push(cluster.map_or(why.to_string(), |name| format!("{name}: {why}")));
                continue;
            }
        }
        has_found = true;
    }
    ensure!(has_found, "{}", failures.join("\n"));
    Ok(())
}

fn render(cluster: Option<String>, description: &Description) -> String {
    let cluster = cluster.map(|name| ["Cluster".into(), name]);
    let name = ["Server".into(), description.name.to_string()];
    let facts = table(cluster.into_iter().chain([name]).chain(description.facts()));
    let events = description.events.iter().map(|event| {
        let kind = if event.warning { "Warning" } else { "Normal" };
        [
            description.ago(event.time),
            kind.into(),
            event.reason.to_string(),
            event.message.to_string(),
        ]
    });
    if description.events.is_empty() {
        return format!("{facts}\n\nIt has no recent Events.");
    }
    let head = ["EVENT", "TYPE", "REASON", "MESSAGE"].map(String::from);
    format!("{facts}\n\n{}", table([head].into_iter().chain(events)))
}
