//! Follows the FleetRules and the Nodes, and the GameServerSets if a rule needs them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use muster_model::{
    Fleet, Name, Node, Nodes, ServerSet,
    rule::{FleetTerms, Rule, RuleSpec, Rulebook, in_force},
    scaler::Ceiling,
};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{Cluster, Mirror, Watch};

/// Fleets change often, and mostly in ways that do not matter here.
const REST: Duration = Duration::from_millis(20);
/// A watch does not announce that it has failed, or that its first list was empty.
const RECHECK: Duration = Duration::from_millis(500);

pub struct Rules {
    pub objects: Mirror<Rule>,
    /// The scalers, for their maximums and their overflow.
    pub ceilings: Mirror<Ceiling>,
    nodes: Mirror<Node>,
    sets: Mutex<Option<Arc<Mirror<ServerSet>>>>,
    parts: Mutex<Parts>,
    sink: Box<dyn Fn(Arc<Rulebook>) + Send + Sync>,
    book: watch::Sender<Option<Arc<Rulebook>>>,
}

/// Each is `None` until its watches have been heard from, or have been refused.
#[derive(Default)]
struct Parts {
    fleets: Option<Arc<BTreeMap<Name, FleetTerms>>>,
    nodes: Option<Arc<Nodes>>,
}

impl Rules {
    /// `sink` gets each new rulebook before anyone else can see it.
    pub fn start(
        cluster: Arc<dyn Cluster>,
        fleets: Arc<Mirror<Fleet>>,
        needs_sets: fn(&RuleSpec) -> bool,
        sink: impl Fn(Arc<Rulebook>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let rules = Arc::new(Self {
            objects: Mirror::start(|sink| cluster.watch_rules(sink)),
            nodes: Mirror::start_ignoring(Node::is_like, |sink| cluster.watch_nodes(sink)),
            ceilings: Mirror::start(|sink| cluster.watch_ceilings(sink)),
            sets: Mutex::default(),
            parts: Mutex::default(),
            sink: Box::new(sink),
            book: watch::Sender::new(None),
        });
        let this = rules.clone();
        tokio::spawn(async move {
            let nodes = this.follow_nodes(cluster.has_every_node());
            tokio::join!(this.follow_rules(&*cluster, &fleets, needs_sets), nodes)
        });
        rules
    }

    pub fn book(&self) -> Option<Arc<Rulebook>> {
        self.book.borrow().clone()
    }

    pub async fn settled(&self) {
        let _ = self.book.subscribe().wait_for(Option::is_some).await;
    }

    /// Why the Nodes are not known, if they are not.
    pub fn nodes_unknown(&self) -> Option<String> {
        trouble(&self.nodes.watch)
    }

    pub fn sets_unknown(&self) -> Option<String> {
        trouble(&self.sets.lock().as_ref()?.watch)
    }

    fn publish(&self, change: impl FnOnce(&mut Parts)) {
        let mut parts = self.parts.lock();
        change(&mut parts);
        if let Some((fleets, nodes)) = parts.fleets.clone().zip(parts.nodes.clone()) {
            let book = Arc::new(Rulebook { fleets, nodes });
            (self.sink)(book.clone());
            self.book.send_replace(Some(book));
        }
    }

    async fn follow_nodes(&self, has_every_node: bool) {
        let watch = &self.nodes.watch;
        let (mut changes, mut published) = (self.nodes.changes(), None);
        while !watch.is_settled() {
            sleep(REST).await;
        }
        loop {
            changes.mark_unchanged();
            // While the watch is broken, a node that it lacks may be new.
            let trust = (watch.check().is_ok(), has_every_node && watch.failure().is_none());
            if published.replace(trust) != Some(trust) {
                let (is_fresh, is_complete) = trust;
                let nodes = self
                    .nodes
                    .scan(|all| Nodes::new(all.filter(|_| is_fresh).cloned(), is_complete));
                self.publish(|parts| parts.nodes = Some(Arc::new(nodes)));
            }
            sleep(REST).await;
            if timeout(RECHECK, changes.changed()).await.is_ok() {
                published = None;
            }
        }
    }

    async fn follow_rules(
        &self,
        cluster: &dyn Cluster,
        fleets: &Mirror<Fleet>,
        needs_sets: fn(&RuleSpec) -> bool,
    ) {
        loop {
            let (mut changes, mut is_settled) = (Vec::new(), true);
            let mut depend_on = |mut changed: watch::Receiver<()>, watch: &Watch| {
                changed.mark_unchanged();
                changes.push(changed);
                is_settled &= watch.is_settled();
            };
            depend_on(self.objects.changes(), &self.objects.watch);
            depend_on(self.ceilings.changes(), &self.ceilings.watch);
            let rules = in_force(&self.objects.all());
            let sets = self.sets_if(rules.values().any(|rule| needs_sets(&rule.spec)), cluster);
            if let Some(sets) = &sets {
                depend_on(sets.changes(), &sets.watch);
                depend_on(fleets.changes(), &fleets.watch);
            }
            let (fleets, sets) = sets.map(|sets| (fleets.all(), sets.all())).unwrap_or_default();
            let scalers = self.ceilings.filter(|scaler| !scaler.overflow.is_empty());
            let terms = Rulebook::terms(&rules, &scalers, &fleets, &sets);
            let known = self.parts.lock().fleets.clone();
            if known.map_or(is_settled, |known| *known != terms) {
                self.publish(|parts| parts.fleets = Some(Arc::new(terms)));
            }
            sleep(REST).await;
            if is_settled {
                let changed = changes.iter_mut().map(|changes| Box::pin(changes.changed()));
                let _ = futures_util::future::select_all(changed).await;
            }
        }
    }

    /// Starts or ends the watch.
    fn sets_if(&self, is_needed: bool, cluster: &dyn Cluster) -> Option<Arc<Mirror<ServerSet>>> {
        let start = || Arc::new(Mirror::start(|sink| cluster.watch_sets(sink)));
        let mut kept = self.sets.lock();
        *kept = is_needed.then(|| kept.take().unwrap_or_else(start));
        kept.clone()
    }
}

/// A watch that has just started is given time, unless it has failed.
fn trouble(watch: &Watch) -> Option<String> {
    watch.check().err().filter(|_| watch.is_listed() || watch.failure().is_some())
}
