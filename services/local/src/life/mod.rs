//! A server's life on this machine, from its record to its last process.

mod aftermath;
mod checks;
mod environment;
mod guardian;
mod lineage;
mod placing;
mod ports;
mod process;
mod signals;
mod simulated;
mod supervisor;

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use foldhash::HashMap;
use guardian::Guardian;
use lineage::Lineage;
pub use lineage::sweep;
use muster_cluster::Change;
use muster_manifest::{Blueprint, Workload, port_variables};
use muster_model::{
    Address, BUILD_LABEL, FLEET_LABEL, Meta, Server, State, Status, TemplateHash, Text, Uid,
};
use parking_lot::Mutex;
use ports::Ports;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Flags, sdk::SharedPorts, store::Store, terminal::Terminal};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LAST_BACKOFF: Duration = Duration::from_secs(30);

/// This machine, as a place to run servers.
pub(crate) struct Host {
    store: Arc<Store>,
    flags: Flags,
    terminal: Terminal,
    ports: Ports,
    sdk_ports: SharedPorts,
    guardian: Option<Guardian>,
    lineage: Lineage,
    /// Read once, since the system reports another path after the file has been rebuilt.
    own_program: PathBuf,
    /// The latest state of each server that has a supervisor.
    supervised: Arc<Mutex<HashMap<Uid, watch::Sender<Arc<Server>>>>>,
    tasks: TaskTracker,
    closing: CancellationToken,
    started: AtomicU32,
}

/// One version of a template, and how its servers have fared.
pub(crate) struct Revision {
    pub source: Blueprint,
    /// A Fleet's has the labels of its Fleet and build too, so that all its servers share one set of labels.
    blueprint: Blueprint,
    /// The GameServerSet that its servers name, and what stands for its template.
    pub build: Text,
    pub template: TemplateHash,
    failures: Mutex<Option<FailureRun>>,
    /// Whether a lone server has had its one life.
    spent: AtomicBool,
    was_called_slow: AtomicBool,
}

#[derive(Clone, Copy)]
struct FailureRun {
    first: Instant,
    latest: Instant,
}

impl Revision {
    pub fn new(workload: &Workload) -> Self {
        let mut blueprint = workload.blueprint.clone();
        let template = TemplateHash(fastrand::u64(..));
        let build = Text::from(format!("{}-{}", workload.name.name, suffix(template.0 as u32)));
        if workload.fleet.is_some() {
            blueprint.labels.insert(FLEET_LABEL.into(), workload.name.name.clone());
            blueprint.labels.insert(BUILD_LABEL.into(), build.clone());
        }
        Self {
            source: workload.blueprint.clone(),
            blueprint,
            build,
            template,
            failures: Mutex::default(),
            spent: AtomicBool::new(false),
            was_called_slow: AtomicBool::new(false),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed)
    }

    /// Notes a failure, and says how long to wait: as long as they have been going on, which
    /// doubles each time however many servers fail at once.
    fn back_off(&self, now: Instant) -> Duration {
        let mut failures = self.failures.lock();
        let first =
            failures.filter(|run| now - run.latest < LAST_BACKOFF * 2).map_or(now, |run| run.first);
        *failures = Some(FailureRun { first, latest: now });
        (now - first).clamp(FIRST_BACKOFF, LAST_BACKOFF)
    }
}

impl Host {
    pub fn new(store: Arc<Store>, flags: Flags, terminal: Terminal) -> io::Result<Arc<Self>> {
        let supervised = Arc::<Mutex<HashMap<_, watch::Sender<_>>>>::default();
        let told = supervised.clone();
        store.servers.observe(move |_, change| {
            if let Change::Seen(server) = change
                && let Some(supervisor) = told.lock().get(&server.meta.uid)
            {
                supervisor.send_replace(server.clone());
            }
        });
        if flags.simulate {
            simulated::acknowledge_grants(&store);
        }
        if let Some(terms) = flags.node_pool.terms() {
            placing::start(&store, terms, flags.nodes(), flags.start_up.unwrap_or_default());
        }
        if let Some(length) = flags.match_length {
            simulated::end_matches(&store, length);
        }
        let (own_program, lineage) = (std::env::current_exe()?, Lineage::new());
        let guardian = || Guardian::start(&own_program, lineage.run);
        Ok(Arc::new(Self {
            ports: Ports::new(flags.bind, flags.port_range.clone()),
            sdk_ports: SharedPorts::default(),
            guardian: (cfg!(unix) && !flags.simulate).then(guardian).transpose()?,
            own_program,
            lineage,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            started: AtomicU32::new(fastrand::u32(..)),
            supervised,
            store,
            flags,
            terminal,
        }))
    }

    pub fn runs(&self, server: &Uid) -> bool {
        self.supervised.lock().contains_key(server)
    }

    /// Stops every process.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Says what will run in place of what cannot.
    pub fn describe(&self, Workload { name, blueprint, .. }: &Workload) {
        let (name, pod) = (&name.name, &blueprint.pod);
        if self.flags.simulate || blueprint.dev_address().is_some() {
            return;
        }
        match (self.flags.command_for(name), pod.game.command.is_empty()) {
            (Some(words), _) => tracing::info!("{name}: running {} as its game", words.join(" ")),
            (None, true) => tracing::info!(
                "{name}: its game has only an image, so the built-in UDP echo game runs; to run yours, add --command {name}=PROGRAM"
            ),
            (None, false) => {}
        }
        let command = self.flags.command_for(name).unwrap_or_default();
        for mistake in port_variables::undefined(blueprint, command) {
            tracing::warn!("{name}: {mistake}");
        }
        for container in pod.all() {
            if container.command.is_empty() && container.name != pod.game.name {
                tracing::info!(
                    "{name}: skipping the container {}, which has no command",
                    container.name
                );
            }
            container.unavailable().for_each(|variable| {
                tracing::warn!(
                    "{name}: {variable} needs a cluster, and is left to this shell's environment"
                )
            });
        }
    }

    /// Nodes take turns, but for those that a manifest cordons or taints.
    fn simulated_node(&self, number: u32) -> Text {
        let (count, described) = (self.flags.nodes(), self.store.nodes.all());
        let name = |turn: u32| Text::from(format!("node-{}", number.wrapping_add(turn) % count));
        let is_closed = |name: &Text| {
            let mut named = described.iter().filter(|node| node.meta.name == *name);
            named.any(|node| node.is_troubled())
        };
        (0..count).map(name).find(|name| !is_closed(name)).unwrap_or_else(|| name(0))
    }

    pub fn start(self: &Arc<Self>, workload: &Workload, revision: &Arc<Revision>) -> Uid {
        let (blueprint, number) = (&revision.blueprint, self.started.fetch_add(1, Relaxed));
        let name = workload.prefix.as_ref().map_or(workload.name.name.clone(), |prefix| {
            format!("{prefix}{}", suffix(number)).into()
        });
        let namespace = workload.name.namespace.clone();
        let (labels, annotations) = (blueprint.labels.clone(), blueprint.annotations.clone());
        let nodes = self.flags.nodes();
        let needs_node =
            self.flags.node_pool.terms().is_some() && blueprint.dev_address().is_none();
        let (node_name, address): (Text, Text) = match blueprint.dev_address() {
            Some(address) => (address.clone(), address.clone()),
            None if needs_node => (Text::default(), "192.0.2.1".into()),
            None if self.flags.simulate => (self.simulated_node(number), "192.0.2.1".into()),
            None if self.flags.nodes.is_some() => {
                (self.simulated_node(number), self.flags.address().into())
            }
            None => ("local".into(), self.flags.address().into()),
        };
        let mut status = Status {
            state: State::Starting,
            addresses: [Address { kind: "InternalIP".into(), address: address.clone() }].into(),
            counters: blueprint.counters.clone(),
            lists: blueprint.lists.clone(),
            node_name,
            address,
            ..Status::default()
        };
        let imagined = self.flags.simulate || blueprint.dev_address().is_some();
        let start_up = self.flags.start_up.filter(|time| !time.is_zero() && !needs_node);
        if imagined {
            status.state = match start_up {
                _ if needs_node => State::Starting,
                Some(_) => State::Scheduled,
                None => State::Ready,
            };
            status.ports = self.ports.imagine(&blueprint.ports, number / nodes);
        }
        let meta = Meta { namespace, name, labels, annotations, ..Meta::default() };
        let server = self.store.servers.create(Server { meta, status, ..Server::default() });
        let uid = server.meta.uid.clone();
        if let Some(takes) = start_up {
            tokio::spawn(simulated::start_up(self.store.clone(), uid.clone(), takes));
        }
        if !imagined {
            let (sender, news) = watch::channel(server);
            self.supervised.lock().insert(uid.clone(), sender);
            self.tasks.spawn(supervisor::run(
                self.clone(),
                workload.clone(),
                revision.clone(),
                news,
            ));
        }
        uid
    }
}

/// Five characters that look random, and differ for 33 million numbers in a row.
fn suffix(number: u32) -> String {
    let (alphabet, scrambled) =
        (b"bcdfghjklmnpqrstvwxyz0123456789a", number.wrapping_mul(0x9E37_79B1));
    (0..5).map(|n| char::from(alphabet[(scrambled >> (5 * n)) as usize % 32])).collect()
}
