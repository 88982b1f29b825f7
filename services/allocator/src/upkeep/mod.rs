//! Carries out what FleetRules ask for unprompted, on one replica at a time: runs each rule's keeper,
//! stores its status, and makes its writes.

mod news;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use muster_cluster::{Error, Fitness, Servers};
use muster_desk::upkeep::{Chore, Done, Keeper, Outlook, Plan, inactive_status};
use muster_model::{
    Name, Now, Uid,
    rule::{Rule, RuleStatus, in_force},
};
use muster_serve::metrics::on_scrape;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::engine::Engine;

const PASS_EVERY: Duration = Duration::from_millis(250);
/// With huge Fleets, planning takes no more than one part in this many of the time.
const REST_PER_WORK: u32 = 50;
/// Counts that merely changed are stored no more often than this.
const COUNTS_EVERY: Duration = Duration::from_secs(2);
const WRITES_AT_ONCE: usize = 8;

pub(crate) struct Upkeep {
    engine: Arc<Engine>,
    servers: Arc<dyn Servers>,
    /// The latest status of each rule in force, by Fleet, while this replica leads.
    statuses: Mutex<BTreeMap<Name, RuleStatus>>,
}

/// What one leader remembers of a rule.
struct Tenure {
    generation: i64,
    stored_at: Option<Instant>,
}

impl Upkeep {
    pub fn new(engine: Arc<Engine>, servers: Arc<dyn Servers>) -> Arc<Self> {
        let upkeep = Arc::new(Self { engine, servers, statuses: Mutex::default() });
        let scraped = upkeep.clone();
        on_scrape(move || news::draw(&scraped.statuses.lock().clone()));
        upkeep
    }

    /// Returns once there is any rule. A dry run never has one to keep.
    pub async fn needed(&self) {
        let rules = &self.engine.rules.objects;
        let mut changes = rules.changes();
        while self.engine.settings.dry_run || rules.all().is_empty() {
            if changes.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    pub fn fitness(&self) -> Fitness {
        match self.stale() {
            Some(why) => Fitness::Stale { why, is_listed: self.engine.watch.is_listed() },
            None if self.engine.watch.failure().is_some() => Fitness::Interrupted,
            None => Fitness::Fresh,
        }
    }

    fn stale(&self) -> Option<String> {
        let Engine { watch, fleets, rules, .. } = &*self.engine;
        let watches = [
            ("GameServers", watch),
            ("Fleets", &fleets.watch),
            ("FleetRules", &rules.objects.watch),
        ];
        watches.iter().find_map(|(name, watch)| Some(format!("{name}: {}", watch.check().err()?)))
    }

    /// Keeps the rules for as long as it is polled.
    pub async fn lead(&self) {
        struct Term<'a>(&'a Upkeep);
        impl Drop for Term<'_> {
            fn drop(&mut self) {
                self.0.engine.keepers.retain(|_| false);
                self.0.statuses.lock().clear();
            }
        }

        let _term = Term(self);
        self.engine.rules.settled().await;
        let mut tenures = BTreeMap::<Uid, Tenure>::new();
        loop {
            let all = self.engine.rules.objects.all();
            let ruling = in_force(&all);
            let is_in_force = |uid: &Uid| ruling.values().any(|rule| rule.meta.uid == *uid);
            tenures.retain(|uid, _| is_in_force(uid));
            self.engine.keepers.retain(|fleet| ruling.contains_key(fleet));
            self.statuses.lock().retain(|fleet, _| ruling.contains_key(fleet));
            let mut spent = Duration::ZERO;
            for rule in &all {
                match ruling.get(&rule.fleet()) {
                    Some(ruling) if ruling.meta.uid == rule.meta.uid => {
                        spent += self.keep(rule, self.tenure(&mut tenures, rule)).await;
                    }
                    other => {
                        let status = inactive_status(rule, other.map(|r| &**r), Now::read().time);
                        if status != rule.status {
                            self.store(rule, &status).await;
                        }
                    }
                }
            }
            sleep(PASS_EVERY.max(spent * REST_PER_WORK)).await;
        }
    }

    /// A rule that is new or edited gets a new keeper.
    fn tenure<'a>(&self, tenures: &'a mut BTreeMap<Uid, Tenure>, rule: &Rule) -> &'a mut Tenure {
        let new = || Tenure { generation: -1, stored_at: None };
        let tenure = tenures.entry(rule.meta.uid.clone()).or_insert_with(new);
        if tenure.generation != rule.meta.generation {
            *tenure = Tenure { generation: rule.meta.generation, stored_at: None };
            let servers = || self.engine.peek(|desk| desk.servers_of(&rule.fleet()));
            self.engine.keepers.start(rule.fleet(), || Keeper::new(rule, servers(), Now::read()));
        }
        tenure
    }

    /// Returns how long the planning took.
    async fn keep(&self, rule: &Rule, tenure: &mut Tenure) -> Duration {
        let started = Instant::now();
        let Some(Plan { status, chores, rehearsed }) = self.plan(rule) else {
            return Duration::ZERO;
        };
        let spent = started.elapsed();
        self.statuses.lock().insert(rule.fleet(), status.clone());
        rehearsed.iter().for_each(|chore| news::rehearsed(&*self.servers, rule, chore));
        let is_due = tenure.stored_at.is_none_or(|at| at.elapsed() >= COUNTS_EVERY)
            || status.conditions != rule.status.conditions
            || !chores.is_empty();
        // Even the same status is stored before a chore, to prove that the rule is still as planned for.
        if !is_due || (status == rule.status && chores.is_empty()) {
            return spent;
        }
        let is_stored = self.store(rule, &status).await;
        if is_stored && status != rule.status {
            tenure.stored_at = Some(Instant::now());
        }
        let work = async |chore: Chore| {
            let done = if is_stored { self.write(rule, &chore).await } else { Done::No };
            self.engine.keepers.with(&rule.fleet(), |keeper| keeper.finished(&chore, done));
        };
        stream::iter(chores).for_each_concurrent(WRITES_AT_ONCE, work).await;
        spent
    }

    fn plan(&self, rule: &Rule) -> Option<Plan> {
        let (name, rules) = (rule.fleet(), &self.engine.rules);
        let book = rules.book()?;
        let fleets = self.engine.fleets.filter(|fleet| fleet.meta.full_name() == name);
        let (stale, nodes, sets) = (self.stale(), rules.nodes_unknown(), rules.sets_unknown());
        let outlook = Outlook {
            rule,
            terms: book.get(&name)?,
            fleet: fleets.first().map(|fleet| &**fleet),
            stale: stale.as_deref(),
            gaps: self.engine.watch.lists(),
            nodes_unknown: nodes.as_deref(),
            builds_unknown: sets.as_deref(),
        };
        self.engine.keepers.with(&name, |keeper| keeper.plan(outlook, Now::read()))
    }

    /// Returns whether the rule has this status now.
    async fn store(&self, rule: &Rule, status: &RuleStatus) -> bool {
        let stored = self.servers.set_rule_status(&rule.meta, status).await;
        match &stored {
            Ok(_) => news::status_changed(&*self.servers, rule, status),
            Err(Error::Conflict | Error::Gone) => {}
            Err(error) => {
                tracing::warn!(rule = %rule.meta.full_name(), %error, "cannot write the status");
                sleep(COUNTS_EVERY).await;
            }
        }
        stored.is_ok()
    }

    async fn write(&self, rule: &Rule, chore: &Chore) -> Done {
        let error = match self.servers.write(&chore.before, &chore.after).await {
            Ok(_) => {
                news::done(&*self.servers, rule, chore);
                return Done::Yes;
            }
            Err(Error::Conflict | Error::Gone) => return Done::No,
            Err(error) => error,
        };
        tracing::warn!(server = %chore.before.meta.full_name(), %error, "a rule's write failed");
        if matches!(error, Error::Unknown(_)) { Done::Maybe } else { Done::No }
    }
}
