//! Carries out what FleetRules ask for unprompted, on one replica at a time: makes each rule's passes,
//! stores its status, and makes its writes.

mod api_gaps;
mod drains;
mod news;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use api_gaps::ApiGaps;
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use muster_cluster::{Error, Fitness, Servers, Urgency, Watch};
use muster_model::{
    Meta, Name, Now, Text, Uid,
    rule::{Rule, RuleStatus, in_force},
};
use muster_rules::{Done, Pass, RuleContext, RuleRunner, RuleWrite, inactive_status};
use muster_serve::metrics::on_scrape;
use parking_lot::Mutex;
use tokio::time::sleep_until;

use crate::engine::Engine;

const PASS_EVERY: Duration = Duration::from_millis(250);
/// With huge Fleets, planning takes no more than one part in this many of the time.
const REST_PER_WORK: u32 = 50;
/// Counts that merely changed are stored no more often than this.
const COUNTS_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Upkeep {
    engine: Arc<Engine>,
    servers: Arc<dyn Servers>,
    /// The latest status of each rule in force, by Fleet, while this replica leads.
    statuses: Mutex<BTreeMap<Name, RuleStatus>>,
}

/// What one leader remembers of a rule.
#[derive(Default)]
struct RuleState {
    /// That of its runner, while it is in force.
    generation: Option<i64>,
    heirs: Vec<Text>,
    stored_at: Option<Instant>,
    /// Whether the writes of its last pass are under way.
    is_busy: bool,
    retry_at: Option<Instant>,
}

impl Upkeep {
    pub fn new(engine: Arc<Engine>, servers: Arc<dyn Servers>) -> Arc<Self> {
        let upkeep = Arc::new(Self { engine, servers, statuses: Mutex::default() });
        let scraped = upkeep.clone();
        on_scrape(move || news::draw(&scraped.statuses.lock().clone()));
        upkeep
    }

    /// Whether this replica sees well enough to lead.
    pub fn fitness(&self) -> Fitness {
        let Engine { watch, rules, .. } = &*self.engine;
        let has_rules = rules.objects.scan(|all| all.next().is_some());
        let is_behind = self.engine.peek(|desk| desk.is_watch_behind(Now::read()));
        let stale = if has_rules { self.stale() } else { watch.check().err() };
        match stale.or_else(|| is_behind.then(|| "the watch is far behind".into())) {
            Some(why) => Fitness::Stale { why, is_listed: watch.is_listed() },
            None if watch.failure().is_some() => Fitness::Interrupted,
            None => Fitness::Fresh,
        }
    }

    fn watches(&self) -> [(&str, &Watch); 3] {
        let Engine { watch, fleets, rules, .. } = &*self.engine;
        [("GameServers", watch), ("Fleets", &fleets.watch), ("FleetRules", &rules.objects.watch)]
    }

    fn stale(&self) -> Option<String> {
        let stale =
            |(name, watch): (&str, &Watch)| Some(format!("{name}: {}", watch.check().err()?));
        self.watches().into_iter().find_map(stale)
    }

    /// Keeps the rules for as long as it is polled.
    pub async fn lead(&self) {
        struct Term<'a>(&'a Upkeep);
        impl Drop for Term<'_> {
            fn drop(&mut self) {
                self.0.engine.runners.retain(|_| false);
                self.0.statuses.lock().clear();
            }
        }

        let _term = Term(self);
        self.engine.rules.settled().await;
        let api_gaps = ApiGaps::default();
        tokio::join!(
            api_gaps.probe(&*self.servers, &self.engine.rules),
            self.keep_all(&api_gaps),
            drains::tell_games(&self.engine)
        );
    }

    /// No rule waits for another's writes.
    async fn keep_all(&self, api_gaps: &ApiGaps) {
        let (mut states, mut writing) =
            (BTreeMap::<Uid, RuleState>::new(), FuturesUnordered::new());
        loop {
            let (started, all) = (Instant::now(), self.engine.rules.objects.all());
            let ruling = in_force(&all);
            let uids = BTreeSet::from_iter(all.iter().map(|rule| &rule.meta.uid));
            states.retain(|uid, state| state.is_busy || uids.contains(uid));
            self.engine.runners.retain(|fleet| ruling.contains_key(fleet));
            self.statuses.lock().retain(|fleet, _| ruling.contains_key(fleet));
            for rule in &all {
                let state = states.entry(rule.meta.uid.clone()).or_default();
                if state.is_busy || state.retry_at.is_some_and(|at| started < at) {
                    continue;
                }
                let work = match ruling.get(&rule.fleet()) {
                    Some(ruling) if ruling.meta.uid == rule.meta.uid => {
                        self.keep(rule, state, api_gaps)
                    }
                    other => {
                        state.generation = None;
                        let status = inactive_status(rule, other.map(|r| &**r), Now::read().time);
                        (status != rule.status).then_some((status, Vec::new()))
                    }
                };
                state.is_busy = work.is_some();
                writing.extend(
                    work.map(|(status, writes)| self.carry_out(rule.clone(), status, writes)),
                );
            }
            let next_pass = Instant::now() + PASS_EVERY.max(started.elapsed() * REST_PER_WORK);
            while let Some((uid, stored)) = tokio::select! {
                Some(ended) = writing.next() => Some(ended),
                () = sleep_until(next_pass.into()) => None,
            } {
                states.entry(uid).or_default().finish(&stored);
            }
        }
    }

    /// Makes a pass, and returns the status and the writes if they are to be stored.
    fn keep(
        &self,
        rule: &Rule,
        state: &mut RuleState,
        api_gaps: &ApiGaps,
    ) -> Option<(RuleStatus, Vec<RuleWrite>)> {
        // A rule that is new or edited, or applies to other Fleets than before, gets a new runner.
        let (fleet, generation) = (rule.fleet(), Some(rule.meta.generation));
        let heirs = self.engine.book().fleets.get(&fleet).map(|terms| terms.heirs.clone())?;
        if state.generation != generation || state.heirs != heirs {
            *state = RuleState { generation, heirs: heirs.clone(), ..RuleState::default() };
            let all = state.heirs.iter().map(|heir| fleet.sibling(heir)).chain([fleet.clone()]);
            let servers =
                || self.engine.peek(|desk| all.flat_map(|one| desk.servers_of(&one)).collect());
            self.engine
                .runners
                .start(fleet.clone(), heirs, || RuleRunner::new(rule, servers(), Now::read()));
        }
        let Pass { status, writes, rehearsed } = self.pass(rule, api_gaps)?;
        self.statuses.lock().insert(rule.fleet(), status.clone());
        rehearsed.iter().for_each(|write| news::rehearsed(&*self.servers, rule, write));
        let is_due = state.stored_at.is_none_or(|at| at.elapsed() >= COUNTS_EVERY)
            || status.conditions != rule.status.conditions
            || status.acknowledged_with != rule.status.acknowledged_with
            || status.waits_longer != rule.status.waits_longer;
        // Even the same status is stored before a write, to prove that the rule is still as it was.
        (!writes.is_empty() || (is_due && status != rule.status)).then_some((status, writes))
    }

    fn pass(&self, rule: &Rule, api_gaps: &ApiGaps) -> Option<Pass> {
        let (name, Engine { rules, watch, fleets, runners, .. }) = (rule.fleet(), &*self.engine);
        let book = rules.book()?;
        let is_named = |meta: &Meta| meta.name == name.name && meta.namespace == name.namespace;
        let fleets = fleets.filter(|fleet| is_named(&fleet.meta));
        let broken = || Some(format!("the watch of GameServers is broken: {}", watch.failure()?));
        let stale = self.stale().or_else(broken).or_else(|| api_gaps.trouble());
        let (nodes, sets) = (rules.nodes_unknown(), rules.sets_unknown());
        let context = RuleContext {
            rule,
            terms: book.fleets.get(&name)?,
            nodes: &book.nodes,
            fleet: fleets.first().map(|fleet| &**fleet),
            stale: stale.as_deref(),
            gaps: watch.gaps() + api_gaps.gaps(),
            nodes_unknown: nodes.as_deref(),
            builds_unknown: sets.as_deref(),
        };
        runners.with(&name, |runner| runner.pass(context, Now::read()))
    }

    /// Returns whether the status was news, once it is stored.
    async fn carry_out(
        &self,
        rule: Arc<Rule>,
        status: RuleStatus,
        writes: Vec<RuleWrite>,
    ) -> (Uid, Result<bool, Error>) {
        let steers = |status: &RuleStatus| {
            (status.acknowledged_with.clone(), status.silent_builds.clone(), status.waits_longer)
        };
        let is_report = writes.is_empty() && steers(&status) == steers(&rule.status);
        let urgency = if is_report { Urgency::Report } else { Urgency::Removal };
        let stored = self.servers.set_rule_status(&rule.meta, &status, urgency).await;
        match &stored {
            Ok(_) => news::status_changed(&*self.servers, &rule, &status),
            Err(Error::Conflict | Error::Gone | Error::Crowded) => {}
            Err(error) => {
                tracing::warn!(rule = %rule.meta.full_name(), %error, "cannot write the status")
            }
        }
        let work = async |write: &RuleWrite| {
            let done = match stored {
                Ok(_) => self.engine.write_for_rule(write.clone()).await,
                Err(_) => Done::No,
            };
            if done == Done::Yes {
                news::done(&*self.servers, &rule, write);
            }
            self.engine
                .runners
                .with(&rule.fleet(), |runner| runner.finished(write, done, Now::read()));
        };
        join_all(writes.iter().map(work)).await;
        (rule.meta.uid.clone(), stored.map(|_| status != rule.status))
    }
}

impl RuleState {
    fn finish(&mut self, stored: &Result<bool, Error>) {
        self.is_busy = false;
        match stored {
            Ok(true) => self.stored_at = Some(Instant::now()),
            Ok(false) | Err(Error::Conflict | Error::Gone | Error::Crowded) => {}
            Err(_) => self.retry_at = Some(Instant::now() + COUNTS_EVERY),
        }
    }
}
