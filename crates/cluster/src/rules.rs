//! Follows the FleetRules, and as much else as they need: with none, no other watch is started.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use muster_model::{
    Fleet, Name, Node, Object, ServerSet,
    rule::{FleetTerms, Rule, RuleSpec, Rulebook, in_force},
};
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use crate::{Cluster, Mirror, Sink, Watch};

/// Nodes and Fleets change often, and mostly in ways that do not matter here.
const REST: Duration = Duration::from_millis(20);
/// A watch does not announce that its first list was empty, or failed.
const RECHECK_UNTIL_SETTLED: Duration = Duration::from_millis(20);

/// Which rules a service needs Nodes for, and GameServerSets.
#[derive(Clone, Copy)]
pub struct RuleNeeds {
    pub nodes: fn(&RuleSpec) -> bool,
    pub sets: fn(&RuleSpec) -> bool,
}

pub struct Rules {
    pub objects: Mirror<Rule>,
    nodes: Mutex<Option<Arc<Mirror<Node>>>>,
    sets: Mutex<Option<Arc<Mirror<ServerSet>>>>,
    /// `None` until every watch that it needs has been heard from, or has failed.
    book: watch::Sender<Option<Arc<Rulebook>>>,
}

impl Rules {
    /// `sink` gets each new rulebook before anyone else can see it.
    pub fn start(
        cluster: Arc<dyn Cluster>,
        fleets: Arc<Mirror<Fleet>>,
        needs: RuleNeeds,
        sink: impl Fn(Arc<Rulebook>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let rules = Arc::new(Self {
            objects: Mirror::start(|sink| cluster.watch_rules(sink)),
            nodes: Mutex::default(),
            sets: Mutex::default(),
            book: watch::Sender::new(None),
        });
        let following = rules.clone();
        tokio::spawn(async move { following.follow(&*cluster, &fleets, needs, sink).await });
        rules
    }

    pub fn book(&self) -> Option<Arc<Rulebook>> {
        self.book.borrow().clone()
    }

    pub async fn settled(&self) {
        let _ = self.book.subscribe().wait_for(Option::is_some).await;
    }

    /// Why the Nodes that a rule needs are not known, if they are not.
    pub fn nodes_unknown(&self) -> Option<String> {
        trouble(&self.nodes.lock().as_ref()?.watch)
    }

    pub fn sets_unknown(&self) -> Option<String> {
        trouble(&self.sets.lock().as_ref()?.watch)
    }

    async fn follow(
        &self,
        cluster: &dyn Cluster,
        fleets: &Mirror<Fleet>,
        needs: RuleNeeds,
        sink: impl Fn(Arc<Rulebook>),
    ) {
        loop {
            let (mut changes, mut is_settled) = (Vec::new(), true);
            let mut depend_on = |mut changed: watch::Receiver<()>, watch: &Watch| {
                changed.mark_unchanged();
                changes.push(changed);
                is_settled &= watch.is_settled();
            };
            depend_on(self.objects.changes(), &self.objects.watch);
            let rules = in_force(&self.objects.all());
            let any = |needs: fn(&RuleSpec) -> bool| rules.values().any(|rule| needs(&rule.spec));
            let nodes = keep_if(any(needs.nodes), &self.nodes, |sink| cluster.watch_nodes(sink));
            let sets = keep_if(any(needs.sets), &self.sets, |sink| cluster.watch_sets(sink));
            if let Some(nodes) = &nodes {
                depend_on(nodes.changes(), &nodes.watch);
            }
            if let Some(sets) = &sets {
                depend_on(sets.changes(), &sets.watch);
                depend_on(fleets.changes(), &fleets.watch);
            }
            let book = Arc::new(rulebook(&rules, fleets, sets.as_deref(), nodes.as_deref()));
            let known = self.book();
            if (is_settled || known.is_some()) && known.as_ref() != Some(&book) {
                sink(book.clone());
                self.book.send_replace(Some(book));
            }
            if is_settled {
                sleep(REST).await;
                let changed = changes.iter_mut().map(|changes| Box::pin(changes.changed()));
                let _ = futures_util::future::select_all(changed).await;
            } else {
                sleep(RECHECK_UNTIL_SETTLED).await;
            }
        }
    }
}

/// A watch that has just started is given time, unless it has failed.
fn trouble(watch: &Watch) -> Option<String> {
    watch.check().err().filter(|_| watch.is_listed() || watch.failure().is_some())
}

/// Starts or ends a watch.
fn keep_if<T: Object>(
    is_needed: bool,
    kept: &Mutex<Option<Arc<Mirror<T>>>>,
    watch: impl FnOnce(Sink<T>) -> Watch,
) -> Option<Arc<Mirror<T>>> {
    let mut kept = kept.lock();
    *kept = is_needed.then(|| kept.take().unwrap_or_else(|| Arc::new(Mirror::start(watch))));
    kept.clone()
}

fn rulebook(
    rules: &BTreeMap<Name, Arc<Rule>>,
    fleets: &Mirror<Fleet>,
    sets: Option<&Mirror<ServerSet>>,
    nodes: Option<&Mirror<Node>>,
) -> Rulebook {
    let may_drain = |node: &Node| node.is_cordoned || node.is_down || !node.taints.is_empty();
    let nodes = nodes.map(|nodes| nodes.filter(may_drain)).unwrap_or_default();
    let sets = sets.map(Mirror::all).unwrap_or_default();
    let fleets = fleets.filter(|fleet| rules.contains_key(&fleet.meta.full_name()));
    let fleets = BTreeMap::from_iter(fleets.iter().map(|fleet| (fleet.meta.full_name(), &**fleet)));
    let terms = |(name, rule): (&Name, &Arc<Rule>)| {
        (name.clone(), FleetTerms::new(&rule.spec, fleets.get(name).copied(), &sets, &nodes))
    };
    rules.iter().map(terms).collect()
}
