//! `muster replay`.

use std::{
    fs,
    io::Read,
    num::NonZeroU32,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use indicatif::ProgressBar;
use jiff::{Timestamp, Unit};
use muster_manifest::{Manifests, Source};
use muster_model::duration;
use muster_nodes::NodeFlags;
use muster_policy::Parameters;
use muster_replay::{Candidate, Model, Report};
use muster_trace::{Trace, TraceFlags};

use crate::{Output, complain, print, table::table};

const MOST_SCALERS: usize = 100;
/// The steps of the progress bar for each scaler.
const STEPS: u64 = 1000;

#[derive(Args)]
pub struct Flags {
    /// Manifests with FleetScalers or FleetAutoscalers, or folders of them
    #[arg(value_name = "SCALER_FILE", required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    trace: TraceFlags,

    /// How long a new server takes to become Ready, on average
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = duration::parse)]
    start_up: Duration,

    /// How many servers can start at once before they slow each other [default: any number]
    #[arg(long, value_name = "SERVERS")]
    starts_at_once: Option<NonZeroU32>,

    /// How long a request waits for a server [default: as a FleetRule among the files says, or 0s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    wait: Option<Duration>,

    /// Keep misses and waiting requests from the scaler, as on a cluster without Redis
    #[arg(long)]
    no_redis: bool,

    /// Model requests with no key and no players, whose misses cannot be told from retries
    #[arg(long)]
    no_keys: bool,

    /// Draws other requests from the same trace
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// Also write charts, as one HTML file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,

    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,

    #[command(flatten)]
    nodes: NodeFlags,

    /// The first Fleet has just these nodes, which are always there. Each overflow Fleet has a pool
    #[arg(long, value_name = "NODES", requires = "servers_per_node", help_heading = "Nodes")]
    fixed_nodes: Option<NonZeroU32>,
}

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let files = load(&flags.files)?;
    let found = Vec::from_iter(
        files.iter().flat_map(|(path, file)| file.scalers.iter().map(move |one| (path, one))),
    );
    let names = distinct(Vec::from_iter(found.iter().map(|(path, (kind, scaler))| {
        let name = &scaler.meta.name;
        [
            name.to_string(),
            format!("{name} ({path})"),
            format!("{kind} {} ({path})", scaler.meta.full_name()),
        ]
    })));
    let scalers = Vec::from_iter(found.iter().zip(&names).map(|((_, (kind, scaler)), name)| {
        let mut fleets = files.iter().flat_map(|(_, file)| file.fleets());
        let fleet = fleets.find(|fleet| fleet.meta.full_name() == scaler.fleet());
        Candidate { name, scaler, fleet, kind: *kind }
    }));
    ensure!(!scalers.is_empty(), "these files have no FleetScaler or FleetAutoscaler");
    ensure!(scalers.len() <= MOST_SCALERS, "at most {MOST_SCALERS} scalers can be compared");
    if let Some(plot) = &flags.plot {
        let inputs = files.iter().map(|(path, _)| Path::new(path)).chain(flags.trace.file());
        check_may_write(plot, inputs).map_err(|why| anyhow!("--plot {}: {why}", plot.display()))?;
    }
    let trace =
        flags.trace.load(Timestamp::now().round(Unit::Minute)?).map_err(|why| anyhow!(why))?;
    trace.notes.iter().for_each(|note| complain(format_args!("note: {note}")));
    let model = Model {
        game: flags.trace.game(),
        start_up: flags.start_up,
        wait: flags.wait.map_or_else(|| wait_by_rule(&files, &scalers), Ok)?,
        hears_demand: !flags.no_redis,
        seed: flags.seed,
        starts_at_once: flags.starts_at_once,
        nodes: flags.nodes.terms(),
        fixed_nodes: flags.fixed_nodes,
        has_keys: !flags.no_keys,
        adaptive: &Parameters::USUAL,
    };
    let reports = replay_all(&scalers, &trace, &model)?;
    reports.iter().filter_map(Report::note).for_each(|note| complain(format_args!("note: {note}")));
    let assumptions =
        assumptions(&trace, &model, reports.first().map_or(0, |first| first.requests));
    match flags.output {
        Output::Json => print(serde_json::to_string_pretty(&reports)?),
        Output::Text => {
            let mut rows = Report::table(&reports);
            rows.iter_mut().take(1).flatten().for_each(|heading| heading.make_ascii_uppercase());
            let rows = table(rows);
            print(format_args!("{assumptions}\n\n{rows}"));
        }
    }
    if let Some(path) = &flags.plot {
        let written = fs::write(path, muster_replay::plot(&trace, &assumptions, &reports));
        written.map_err(|error| anyhow!("--plot {}: {error}", path.display()))?;
    }
    Ok(())
}

/// Scalers are compared on the same callers, so their Fleets' rules must agree.
fn wait_by_rule(files: &[(String, Manifests)], scalers: &[Candidate]) -> anyhow::Result<Duration> {
    let rules = files.iter().flat_map(|(_, file)| &file.rules);
    let rules = rules.filter(|rule| scalers.iter().any(|one| one.scaler.fleet() == rule.fleet()));
    let mut waits = rules.filter_map(|rule| Some(rule.spec.requests.as_ref()?.wait?.0));
    let first = waits.next().unwrap_or_default();
    ensure!(
        waits.all(|wait| wait == first),
        "the FleetRules give different waits: choose one with --wait"
    );
    Ok(first)
}

/// Of each one's names, the first that no other has.
fn distinct(names: Vec<[String; 3]>) -> Vec<String> {
    let is_its_own =
        |name: &&String| names.iter().flatten().filter(|other| other == name).count() == 1;
    let pick = |[short, longer, longest]: &[String; 3]| {
        [short, longer].into_iter().find(is_its_own).unwrap_or(longest).clone()
    };
    names.iter().map(pick).collect()
}

/// Only an earlier plot is replaced. That also spares an input under another name, or one that was
/// meant as an input and taken for the flag's value.
fn check_may_write<'a>(
    plot: &Path,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> anyhow::Result<()> {
    let Some(real) = plot.canonicalize().ok().filter(|real| real.is_file()) else { return Ok(()) };
    ensure!(
        !inputs.any(|input| input.canonicalize().is_ok_and(|input| input == real)),
        "would overwrite an input"
    );
    let mut start = Vec::new();
    fs::File::open(plot)?.take(1024).read_to_end(&mut start)?;
    let is_plot = String::from_utf8_lossy(&start).contains("<title>muster replay</title>");
    ensure!(start.is_empty() || is_plot, "would overwrite a file that is not a plot");
    Ok(())
}

/// Each file is read alone, since the versions of a scaler that are compared often share a name.
fn load(paths: &[PathBuf]) -> anyhow::Result<Vec<(String, Manifests)>> {
    let sources = muster_manifest::read(paths);
    let (subfolders, sources): (Vec<_>, Vec<_>) =
        sources.into_iter().partition(Source::is_subfolder);
    Manifests::parse(&subfolders).notes.iter().for_each(|note| complain(format!("note: {note}")));
    let files = Vec::from_iter(sources.iter().map(|one| {
        (
            one.path.display().to_string(),
            Manifests::parse_within(std::slice::from_ref(one), i64::MAX),
        )
    }));
    let errors =
        Vec::from_iter(files.iter().flat_map(|(_, file)| &file.errors).map(ToString::to_string));
    if !errors.is_empty() {
        bail!("{}", errors.join("\n"));
    }
    Ok(files)
}

fn replay_all(scalers: &[Candidate], trace: &Trace, model: &Model) -> anyhow::Result<Vec<Report>> {
    let bar = ProgressBar::new(STEPS * scalers.len() as u64);
    let replay = |candidate: &Candidate| {
        let mut shown = 0;
        let progress = |share: f64| {
            let steps = (share * STEPS as f64) as u64;
            bar.inc(steps.saturating_sub(shown));
            shown = steps;
        };
        let report = muster_replay::replay(*candidate, trace, model, progress);
        report.map_err(|why| anyhow!("{}: {why}", candidate.name))
    };
    let reports = thread::scope(|scope| {
        let threads = Vec::from_iter(scalers.iter().map(|one| scope.spawn(|| replay(one))));
        threads.into_iter().map(|thread| thread.join().ok().context("a replay failed")?).collect()
    });
    bar.finish_and_clear();
    reports
}

fn assumptions(trace: &Trace, model: &Model, requests: u64) -> String {
    let [start, end] = [trace.start, trace.end()].map(|time| time.strftime("%F %R"));
    let short = |time| format!("{:#}", jiff::SignedDuration::try_from(time).unwrap_or_default());
    let [length, start_up, wait] = [model.game.match_length, model.start_up, model.wait].map(short);
    let crowding =
        model.starts_at_once.map(|most| format!("\nOver {most} starts at once slow each other."));
    let nodes = model.nodes.map(|nodes| {
        let [comes, goes] = [nodes.start_up, nodes.linger].map(short);
        let most = nodes.most.map(|most| format!(" There are at most {most}.")).unwrap_or_default();
        format!(
            "\nA node holds {} servers, comes in {comes}, and goes after {goes} empty.{most}",
            nodes.servers_per_node
        )
    });
    let fixed = model.fixed_nodes.map(|count| format!(" The first Fleet has {count} fixed nodes."));
    let more = String::from_iter(crowding.into_iter().chain(nodes).chain(fixed));
    let players = model.game.players_per_server;
    let redis = if model.hears_demand { "with Redis" } else { "without Redis" };
    format!(
        "{requests} matches from {start} to {end} UTC.\n\
         Each has {players} players and lasts {length}. A server starts in {start_up}, and a \
         request waits {wait}, {redis}.{more}"
    )
}
