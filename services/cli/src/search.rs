//! `muster search`.

use clap::Args;
use muster_wire::{
    allocation::AllocationRequest,
    json::Full,
    muster::v1::{FoundServer, SearchResponse},
};

use crate::{
    Output,
    allocate::{TIMEOUT, explain, host},
    complain, print,
    request::{self, headers, pair},
    table::table,
};

#[derive(Args)]
#[group(id = "search")]
pub struct Flags {
    #[command(flatten)]
    request: request::Flags,

    /// Find the server that has this player in a list
    #[arg(long, value_name = "LIST=ID", value_parser = pair)]
    player: Option<(String, String)>,

    /// The most servers to show, up to 1000
    #[arg(long, default_value_t = 100)]
    limit: usize,

    /// Go on from an earlier page
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    page_token: String,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let (asked, target) = (&flags.request, &flags.request.target);
    let (request, client) = (with_player(request::search(asked)?, flags.player), target.client()?);
    let reply =
        client.search(&request, headers(asked)?, (flags.limit, &flags.page_token), TIMEOUT).await;
    let page = reply.map_err(|refusal| explain(refusal, target))?.message;
    let SearchResponse { servers, next_page_token, unanswered_clusters } = &page;
    match asked.output {
        Output::Json => {
            print(serde_json::to_string_pretty(&Full(&page))?);
            return Ok(());
        }
        Output::Text if servers.is_empty() => print("no server fits"),
        Output::Text => {
            let has_clusters = servers.iter().any(|server| !server.cluster.is_empty());
            let headings =
                ["CLUSTER", "SERVER", "STATE", "ADDRESS", "NODE", "PLAYERS"].map(String::from);
            let rows = [headings].into_iter().chain(servers.iter().map(row));
            print(table(rows.map(|row| row[usize::from(!has_clusters)..].to_vec())));
        }
    }
    for missing in unanswered_clusters {
        complain(format_args!(
            "note: cluster {} did not answer: {}",
            missing.cluster, missing.error
        ));
    }
    if !next_page_token.is_empty() {
        complain(format_args!("note: there are more; add --page-token={next_page_token}"));
    }
    Ok(())
}

fn with_player(
    mut request: AllocationRequest,
    player: Option<(String, String)>,
) -> AllocationRequest {
    for (selector, (list, id)) in
        request.game_server_selectors.iter_mut().zip(player.iter().cycle())
    {
        selector.lists.entry(list.clone()).or_default().contains_value.clone_from(id);
    }
    request
}

fn row(server: &FoundServer) -> [String; 6] {
    let FoundServer { cluster, game_server_name, state, node_name, .. } = server.clone();
    let port = server.ports.first().map(|port| format!(":{}", port.port)).unwrap_or_default();
    let lists =
        server.lists.iter().map(|(key, list)| (key, list.values.len() as i64, list.capacity));
    let counters =
        server.counters.iter().map(|(key, one)| (key, one.count.unwrap_or(0), one.capacity));
    let tallies = lists
        .chain(counters)
        .map(|(key, count, most)| format!("{key} {count}/{}", most.unwrap_or(0)));
    [
        cluster,
        game_server_name,
        state,
        host(&server.address) + &port,
        node_name,
        Vec::from_iter(tallies).join(", "),
    ]
}
