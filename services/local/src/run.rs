//! The `muster local` process.

use std::{error::Error, net::SocketAddr, sync::Arc, time::Duration};

use muster_allocator::{Allocator, Front, Parts, Settings};
use muster_autoscaler::Autoscaler;
use muster_manifest::{Manifests, Source};
use muster_model::State;
use muster_serve::{admin, listener::Listener, logs, metrics, panics, shutdown, tls::Acceptor};
use serde_json::json;
use tokio::{
    sync::{mpsc, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Flags, certificates, gauges,
    life::Host,
    page::Page,
    reconcile::Reconciler,
    store::Store,
    terminal::{self, Terminal},
};

/// Comparing small files is cheap, and sees every way that an editor saves.
const REREAD_EVERY: Duration = Duration::from_millis(150);

pub async fn run(flags: Flags) -> Result<(), Box<dyn Error>> {
    panics::end_the_process();
    let log_queue = logs::init_plain(flags.log_level);
    let sources = if flags.files.is_empty() {
        vec![Source::of_text("the demo", include_str!("../demo.yaml"))]
    } else {
        muster_manifest::read(&flags.files)
    };
    let manifests = load(&sources, &flags)?;
    let stop = shutdown::on_signal()?;
    metrics::install(&[muster_allocator::METRICS, muster_autoscaler::METRICS, gauges::METRICS]);
    let listener =
        Listener::bind(Some(flags.bind), flags.http_port, "--http-port")?.tls(tls(&flags)?);
    let admin_listener = Listener::bind(Some(flags.bind), flags.admin_port, "--admin-port")?;
    let welcome =
        welcome(&flags, &manifests, listener.address().port(), admin_listener.address().port());

    let store = Arc::new(Store::default());
    gauges::export(&store);
    let mut settings = Settings::default();
    settings.allocation_log = flags.allocation_log;
    settings.record_client = flags.record_client;
    settings.lists = flags.lists;
    settings.http_unallocated_status_code = flags.http_unallocated_status_code;
    let (reports, demand) = mpsc::channel(64);
    let parts = Parts {
        servers: store.clone(),
        peers: store.clone(),
        redis: None,
        meeting: None,
        autoscaler: Some(reports),
    };
    let autoscaler = Autoscaler::start(store.clone(), demand, None);

    tokio::spawn(store.starts.clone().follow(store.clone(), |_| ()));
    let terminal = Terminal::start();
    let host = Host::new(store.clone(), flags.clone(), terminal.clone())?;
    let max_servers = flags.max_servers.unwrap_or(if flags.simulate { 1_000_000 } else { 500 });
    let mut reconciler = Reconciler::new(store.clone(), host.clone(), max_servers);
    reconciler.apply(manifests);
    // It starts only now, so that its first request finds the files' rules in force.
    let allocator = Allocator::start(parts, settings).await;
    allocator.rules_known().await;
    reconciler.reconcile();

    let front = Front::with_journal(allocator.clone());
    let serving = tokio::spawn(listener.serve(front.routes(), stop.clone()));
    let transcripts = terminal.transcripts.clone();
    let (rejections, rejected_edit) = watch::channel(None);
    let page =
        Page { store: store.clone(), front, transcripts, flags: flags.clone(), rejected_edit };
    let (live, ready) = (allocator.clone(), allocator.clone());
    let admin_routes =
        admin::router(admin::UsualPath::Served, move || live.live(), move || ready.ready())
            .merge(page.routes());
    tokio::spawn(admin_listener.serve(admin_routes, CancellationToken::new()));

    let (edits, edited) = mpsc::channel(1);
    let greet = async {
        let _ = timeout(Duration::from_secs(2), started(&store)).await;
        terminal.say(welcome);
    };
    let working = async {
        tokio::join!(
            reconciler.run(edited),
            autoscaler.lead(),
            allocator.keep_rules(),
            follow(&flags, sources, edits, rejections),
            greet
        )
    };
    stop.run_until_cancelled(working).await;
    let _ = tokio::join!(host.close(), allocator.close(), timeout(Duration::from_secs(2), serving));
    tokio::join!(allocator.flush_traces(), terminal.flush());
    // Emptying a full queue waits for good if nobody reads the terminal.
    let _ = timeout(terminal::LAST_WAIT, spawn_blocking(|| drop(log_queue))).await;
    Ok(())
}

fn load(sources: &[Source], flags: &Flags) -> Result<Manifests, String> {
    let manifests = Manifests::parse_within(sources, flags.lists.max_list_capacity);
    if !manifests.errors.is_empty() {
        return Err(Vec::from_iter(manifests.errors.iter().map(ToString::to_string)).join("\n"));
    }
    let names =
        Vec::from_iter(manifests.workloads.iter().map(|workload| workload.name.name.as_str()));
    if let Some((unknown, _)) =
        flags.command.iter().find(|(name, _)| !names.contains(&name.as_str()))
    {
        return Err(format!(
            "--command names {unknown:?}, but the Fleets and GameServers are: {}",
            names.join(", ")
        ));
    }
    manifests.notes.iter().chain(&manifests.objections).for_each(|note| tracing::warn!("{note}"));
    if !manifests.allocations.is_empty() {
        tracing::info!("skipping GameServerAllocation: send one with `muster allocate FILE`");
    }
    Ok(manifests)
}

/// Applies each edit once the files have stopped changing, so that half a save is never read.
async fn follow(
    flags: &Flags,
    mut applied: Vec<Source>,
    edits: mpsc::Sender<Manifests>,
    rejections: watch::Sender<Option<String>>,
) {
    let mut last = applied.clone();
    while !flags.files.is_empty() {
        sleep(REREAD_EVERY).await;
        let sources = muster_manifest::reread(&flags.files, &last);
        if sources == last && sources != applied {
            let loaded = load(&sources, flags);
            rejections.send_replace(loaded.as_ref().err().map(muster_model::cut));
            match loaded {
                Ok(manifests) => {
                    tracing::info!("applying the edited files");
                    let _ = edits.send(manifests).await;
                }
                Err(errors) => tracing::error!("{errors}\nkeeping what was running"),
            }
            applied = sources.clone();
        }
        last = sources;
    }
}

async fn started(store: &Store) {
    while store.servers.all().iter().any(|server| server.status.state < State::Ready) {
        sleep(Duration::from_millis(10)).await;
    }
}

fn tls(flags: &Flags) -> Result<Option<Arc<Acceptor>>, String> {
    if !flags.mtls {
        return Ok(None);
    }
    let mut names = vec![
        "localhost".into(),
        "127.0.0.1".into(),
        flags.own_address().to_string(),
        flags.address(),
    ];
    names.dedup();
    let acceptor = certificates::ensure(&flags.tls_dir, names)
        .and_then(|folders| Ok(Acceptor::start(&folders.server, Some(&folders.clients))?));
    acceptor.map(Some).map_err(|error| format!("--tls-dir {}: {error}", flags.tls_dir.display()))
}

fn welcome(flags: &Flags, manifests: &Manifests, port: u16, admin_port: u16) -> String {
    let body = match manifests.workloads.first() {
        Some(workload) if workload.fleet.is_some() => {
            json!({"namespace": workload.name.namespace, "gameServerSelectors": [{"matchLabels": {muster_model::FLEET_LABEL: workload.name.name}}]})
        }
        Some(workload) => json!({"namespace": workload.name.namespace}),
        None => json!({}),
    };
    let file = |name| {
        shlex::try_quote(&flags.tls_dir.join(name).to_string_lossy())
            .unwrap_or_default()
            .into_owned()
    };
    let (scheme, certificates) = match flags.mtls {
        true => (
            "https",
            format!(
                " --cacert {} --cert {} --key {}",
                file("ca.crt"),
                file("client.crt"),
                file("client.key")
            ),
        ),
        false => ("http", String::new()),
    };
    let [address, admin] =
        [port, admin_port].map(|port| SocketAddr::new(flags.own_address(), port));
    let target = if admin.to_string() == "127.0.0.1:8080" {
        String::new()
    } else {
        format!(" --local=http://{admin}")
    };
    format!(
        "\nmuster is running. Ask it for a server:\n\n  \
         curl{certificates} {scheme}://{address}/gameserverallocation -d '{body}'\n\n\
         Watch it at http://{admin}/ or with `muster status{target}`. Ctrl-C stops everything.\n\n"
    )
}
