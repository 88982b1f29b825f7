//! `muster status`.

use std::{
    collections::BTreeMap,
    io::{IsTerminal, stdout},
    time::Duration,
};

use clap::Args;
use futures_util::future::join_all;
use muster_model::{Name, Text};
use muster_report::{FleetRow, Report, States};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Output, print,
    source::{self, Source},
    table::table,
};

const MOST_NODES: usize = 20;

/// It shows the `muster local` on this machine if there is one, and otherwise the cluster.
#[derive(Args)]
pub struct Flags {
    /// Keep showing it as it changes
    #[arg(short, long)]
    watch: bool,

    #[command(flatten)]
    source: source::Flags,

    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let sources = Source::choose(&flags.source).await?;
    let mut shown = String::new();
    loop {
        let answers = join_all(sources.iter().map(Source::report)).await;
        let views = Vec::from_iter(sources.iter().zip(answers).map(|(source, report)| View {
            name: source.name(),
            report: report.map_err(|why| why.to_string()),
        }));
        if shown.is_empty() && views.iter().all(|view| view.report.is_err()) {
            let failure = |View { name, report }: &View| match (report, views.len()) {
                (Err(why), 1) => why.clone(),
                (report, _) => {
                    format!("{name}: {}", report.as_ref().err().map_or("", String::as_str))
                }
            };
            anyhow::bail!("{}", Vec::from_iter(views.iter().map(failure)).join("\n"));
        }
        let text = match (flags.output, &views[..]) {
            (Output::Json, [View { report: Ok(report), .. }]) => serde_json::to_string(report)?,
            (Output::Json, _) => {
                json!({"clusters": Vec::from_iter(views.iter().map(View::json))}).to_string()
            }
            (Output::Text, _) => render(&views),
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

struct View {
    name: String,
    report: Result<Report, String>,
}

impl View {
    fn json(&self) -> serde_json::Value {
        json!({"name": self.name, "report": self.report.as_ref().ok(), "error": self.report.as_ref().err()})
    }
}

/// One cluster's part of a table.
struct Section {
    head: &'static [&'static str],
    rows: Vec<Vec<String>>,
    left_out: usize,
}

/// `in_all` counts those that are not listed too.
fn section<const N: usize>(
    head: &'static [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    in_all: usize,
) -> Section {
    let rows = Vec::from_iter(rows.map(Vec::from));
    Section { head, left_out: in_all.saturating_sub(rows.len()), rows }
}

/// With several clusters each table has a column for them, and a Fleet's rows stand together.
fn render(views: &[View]) -> String {
    let reached =
        views.iter().filter_map(|view| Some((&view.name, sections(view.report.as_ref().ok()?))));
    let reached = Vec::from_iter(reached);
    let mut parts = vec![Vec::from_iter(views.iter().map(|view| view.name.as_str())).join(", ")];
    let lost = views
        .iter()
        .filter_map(|view| Some([view.name.clone(), view.report.as_ref().err()?.clone()]));
    if reached.len() < views.len() {
        parts.push(table([["OUT OF REACH", "WHY"].map(String::from)].into_iter().chain(lost)));
    }
    for (position, Section { head, .. }) in
        reached.iter().take(1).flat_map(|(_, all)| all).enumerate()
    {
        let each = || reached.iter().filter_map(|(name, all)| Some((name, all.get(position)?)));
        let with = |cluster: &str, row: Vec<String>| {
            Vec::from_iter((views.len() > 1).then(|| cluster.to_owned()).into_iter().chain(row))
        };
        let mut rows = Vec::from_iter(
            each().flat_map(|(name, one)| one.rows.iter().map(move |row| with(name, row.clone()))),
        );
        if views.len() > 1 && head.first() == Some(&"FLEET") {
            rows.sort_by_key(|row| row.get(1).cloned());
        }
        let more = match each().map(|(_, one)| one.left_out).sum() {
            0_usize => String::new(),
            more => format!("\nand {more} more"),
        };
        if !rows.is_empty() {
            let head = with("CLUSTER", head.iter().map(ToString::to_string).collect());
            parts.push(table([head].into_iter().chain(rows)) + &more);
        } else if head.first() == Some(&"FLEET") {
            parts.push("There are no fleets or servers.".into());
        }
    }
    parts.join("\n\n")
}

fn short(Name { namespace, name }: &Name) -> String {
    let name = if name.is_empty() { "(no fleet)" } else { name };
    if ["default", ""].contains(&namespace.as_str()) {
        name.to_owned()
    } else {
        format!("{namespace}/{name}")
    }
}

fn counts(states: &States) -> String {
    Vec::from_iter(states.iter().map(|(state, count)| format!("{count} {state}"))).join(", ")
}

fn sections(report: &Report) -> [Section; 12] {
    let attention = report
        .attention
        .iter()
        .map(|one| [short(&one.fleet), one.title.clone(), one.detail.clone()]);
    let fleets = report.fleets.iter().map(|fleet| {
        let desired = fleet.desired.map_or("-".into(), |size| size.to_string());
        [short(&fleet.name), desired, counts(&fleet.servers)]
    });
    let scalers =
        report.scalers.iter().map(|s| [short(&s.name), s.fleet.to_string(), s.reason.clone()]);
    let builds = report.fleets.iter().flat_map(|fleet| {
        fleet.builds.iter().map(|build| {
            let standing = if build.is_current { "current" } else { "old" };
            [format!("{} ({standing})", build.name), short(&fleet.name), counts(&build.servers)]
        })
    });
    let nodes = report.nodes.iter().take(MOST_NODES).map(|(node, states)| {
        [if node.is_empty() { "(none yet)" } else { node }.into(), counts(states)]
    });
    let nodes_of = |which: fn(&FleetRow) -> &BTreeMap<Text, States>| {
        report.fleets.iter().flat_map(move |fleet| {
            which(fleet)
                .iter()
                .map(move |(node, states)| [node.to_string(), short(&fleet.name), counts(states)])
        })
    };
    let stuck = report.stuck.iter().map(|s| [short(&s.name), s.state.to_string(), s.why.clone()]);
    let abandoned = report.abandoned.iter().map(|s| [short(&s.name), s.why.clone()]);
    let failed = report.fleets.iter().filter(|fleet| fleet.failed_in_all > 0);
    let failed = failed.map(|fleet| {
        [short(&fleet.name), fleet.failed_in_all.to_string(), fleet.failed.join(", ")]
    });
    let regions = report.regions.iter().map(|region| {
        let mark = if region.weight == 0 { ": it takes no new matches" } else { "" };
        [short(&region.name), format!("{}{mark}", region.weight)]
    });
    [
        section(&["ATTENTION", "", ""], attention, 0),
        section(&["FLEET", "DESIRED", "SERVERS"], fleets, 0),
        section(&["SCALER", "FLEET", "REASON"], scalers, 0),
        section(&["BUILD", "FLEET", "SERVERS"], builds, 0),
        section(&["NODE", "SERVERS"], nodes, report.nodes.len()),
        section(&["DRAINING", "FLEET", "SERVERS"], nodes_of(|fleet| &fleet.draining_nodes), 0),
        section(&["DEAD NODE", "FLEET", "SERVERS"], nodes_of(|fleet| &fleet.dead_nodes), 0),
        section(&["STUCK", "STATE", "WHY"], stuck, report.stuck_in_all),
        section(&["OLD OR EMPTY", "WHY"], abandoned, report.abandoned_in_all),
        section(&["SEEN TO FAIL LATELY", "SERVERS", "NEWEST"], failed, 0),
        section(&["REGION", "WEIGHT"], regions, 0),
        section(&["NOTES"], report.notes.iter().map(|note| [note.clone()]), 0),
    ]
}
