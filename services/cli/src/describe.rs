//! `muster describe`.

use clap::Args;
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
    let description = Source::choose(&source).await?.describe(&server).await?;
    match output {
        Output::Json => print(serde_json::to_string_pretty(&description)?),
        Output::Text => print(render(&description)),
    }
    Ok(())
}

fn render(description: &Description) -> String {
    let name = ["Server".into(), description.name.to_string()];
    let facts = table([name].into_iter().chain(description.facts()));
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
