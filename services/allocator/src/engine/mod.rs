//! Allocation in this cluster: the desk, with the watch that feeds it and the limits before it.

mod chosen;
mod driver;
mod explain;
mod explanations;
mod fleets;
mod gauges;
mod miss_facts;
mod misses;
mod outside;
mod questions;
mod runners;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use driver::Driver;
use explanations::Explanations;
pub(crate) use misses::Missed;
use misses::Misses;
use muster_cluster::{Change, Listing, Mirror, Rules, ServerLives, Servers, Watch};
use muster_desk::{Config, Desk, Event, Grant, Order, Refusal, Release};
use muster_model::{
    Fleet, Now, ReplicaId, Server, Text,
    rule::{RuleSpec, Rulebook},
};
use muster_rules::{Done, RuleWrite};
use outside::Outside;
use parking_lot::Mutex;
use runners::Runners;
use tokio::sync::Notify;

use crate::{
    call::{Granted, Question},
    flags::Settings,
    metrics,
    outcome::{Explanation, Failure},
};

pub(crate) struct Engine {
    pub settings: Settings,
    pub watch: Watch,
    /// Allocation does not wait for it, unless a rule is about builds.
    pub fleets: Arc<Mirror<Fleet>>,
    pub rules: Arc<Rules>,
    pub runners: Arc<Runners>,
    /// Why no autoscaler heard the last report of demand, if none did.
    pub unheard: Mutex<Option<&'static str>>,
    driver: Arc<Driver>,
    servers: Arc<dyn Servers>,
    pub starts: Arc<ServerLives>,
    explanations: Explanations,
    misses: Mutex<Misses>,
    in_progress: AtomicUsize,
}

fn config(replica: ReplicaId, servers: &dyn Servers, settings: &Settings) -> Config {
    Config {
        replica,
        max_waiters: settings.max_waiting_requests as usize,
        max_writes: settings.writes_at_once(),
        share_writes: settings.share_writes,
        rests: servers.games_write_conditionally(),
        is_dry_run: settings.dry_run,
    }
}

impl Engine {
    pub fn start(replica: ReplicaId, servers: Arc<dyn Servers>, settings: Settings) -> Arc<Self> {
        let config = config(replica, &*servers, &settings);
        let allocation_events = settings.allocation_events;
        let outside = Outside { servers: servers.clone(), allocation_events };
        let driver = Driver::start(config, outside);
        let runners = Arc::new(Runners::default());
        let (watcher, kept, ruled) = (driver.clone(), runners.clone(), driver.clone());
        let starts = ServerLives::new(servers.start_times());
        tokio::spawn(starts.clone().follow(servers.clone(), |_| ()));
        let timed = starts.clone();
        let lister = driver.clone();
        let lists = move |namespace: &Text, listing| {
            lister.tell(match listing {
                Listing::Begun => Event::Listing(namespace.clone()),
                Listing::Ended(version) => Event::Listed(namespace.clone(), version),
            });
        };
        let changes = move |change: Change<Server>| {
            watcher.tell(match change.clone() {
                Change::Seen(server) => Event::Seen(server),
                Change::Gone(uid) => Event::Gone(uid),
            });
            kept.tell(&change);
            timed.tell(&change);
        };
        let watch = servers.follow_servers(Arc::new(changes), Arc::new(lists));
        let fleets = Arc::new(Mirror::start(|sink| servers.watch_fleets(sink)));
        let rules =
            Rules::start(servers.clone(), fleets.clone(), RuleSpec::needs_builds, move |book| {
                ruled.tell(Event::Rules(book))
            });
        let engine = Arc::new(Self {
            settings,
            watch,
            fleets,
            rules,
            runners,
            driver,

            servers,
            starts,
            explanations: Explanations::default(),
            misses: Mutex::default(),
            unheard: Mutex::default(),
            in_progress: AtomicUsize::new(0),
        });
        let scraped = engine.clone();
        muster_serve::metrics::on_scrape(move || gauges::draw(&scraped));
        engine
    }

    pub fn peek<R>(&self, look: impl FnOnce(&Desk) -> R) -> R {
        self.driver.peek(look)
    }

    pub fn tell(&self, event: Event) {
        self.driver.tell(event);
    }

    /// Rung when the waiters change, and at the first miss since they were last taken.
    pub fn demand_changed(&self) -> &Notify {
        &self.driver.demand_changed
    }

    /// Those that are known to be no retry, and the others.
    pub fn take_misses(&self) -> [Missed; 2] {
        self.misses.lock().take()
    }

    pub async fn close(&self) {
        self.driver.close().await;
    }

    pub async fn allocate(&self, question: &Question) -> Result<Granted, Failure> {
        self.try_allocate(question).await?.ok_or_else(|| self.refuse(question))
    }

    pub fn is_worth_waiting(&self, Order { request, wait_until, is_dry_run, .. }: &Order) -> bool {
        *wait_until > Some(Instant::now()) && !is_dry_run && !self.is_hopeless(request)
    }

    /// For a request that no server fitted.
    fn refuse(&self, question: &Question) -> Failure {
        let failure = self.miss(question);
        if matches!(failure, Failure::NoServer(_)) {
            self.count(&question.order.request, None);
        }
        failure
    }

    /// `None` if no server fits. That is neither counted nor explained.
    pub async fn try_allocate(
        &self,
        Question { order, .. }: &Question,
    ) -> Result<Option<Granted>, Failure> {
        self.check_listed()?;
        let _admitted = self.admit()?;
        let (request, wait_until) =
            (&order.request, order.wait_until.filter(|_| self.is_worth_waiting(order)));
        match self.driver.order(Order { wait_until, ..order.clone() }).await {
            Ok(grant) => {
                let is_replay = grant.writes == 0 && order.key.is_some() && !order.is_dry_run;
                metrics::granted(grant.writes, is_replay);
                self.count(request, Some(&grant));
                let Grant { server, fleet, unacknowledged, .. } = grant;
                Ok(Some(Granted { fleet, is_replay, unacknowledged, ..Granted::of(server, None) }))
            }
            Err(Refusal::NoServer) => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub async fn write_for_rule(&self, write: RuleWrite) -> Done {
        let answer = self.driver.submit(|ticket| Event::RuleWrite(ticket, write)).await;
        answer.as_ref().map_or_else(Done::from, |_| Done::Yes)
    }

    pub async fn release(&self, order: Order) -> Result<Release, Failure> {
        if order.is_dry_run {
            return Err(Failure::Misconfigured(
                "this allocator is a dry run, and releases nothing".into(),
            ));
        }
        self.check_listed()?;
        let _admitted = self.admit()?;
        let answer = self.driver.release(Order { wait_until: None, ..order }).await;
        answer.map_err(|refusal| match (refusal, self.watch.check()) {
            (Refusal::NoServer, Ok(())) => Failure::UnknownKey,
            (Refusal::NoServer, Err(why)) => {
                Failure::Unavailable(format!("cannot tell whether the key has a server: {why}"))
            }
            (refusal, _) => refusal.into(),
        })
    }

    pub fn check_served(&self, namespace: &Text) -> Result<(), Failure> {
        if self.servers.serves(namespace) {
            return Ok(());
        }
        Err(Failure::Misconfigured(format!(
            "this allocator does not serve namespace {namespace}: add it to --namespaces, which is \
             `namespaces` in the chart"
        )))
    }

    pub fn check_listed(&self) -> Result<(), Failure> {
        if !self.watch.is_listed() {
            return Err(Failure::Unavailable("the servers are not listed yet".into()));
        }
        self.check_rules().map(drop)
    }

    pub fn check_rules(&self) -> Result<Arc<Rulebook>, Failure> {
        let unlisted = || Failure::Unavailable("the FleetRules are not listed yet".into());
        self.rules.book().ok_or_else(unlisted)
    }

    /// Requests in progress that are not waiting for a server.
    fn pending(&self) -> usize {
        self.in_progress.load(Relaxed).saturating_sub(self.peek(Desk::waiting))
    }

    /// Counts a request as in progress, unless too many are.
    pub fn admit(&self) -> Result<impl Drop, Failure> {
        struct Admitted<'a>(&'a AtomicUsize);
        impl Drop for Admitted<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }

        let limit = self.settings.max_pending_requests.get() as usize;
        let others = self.in_progress.fetch_add(1, Relaxed);
        let admitted = Admitted(&self.in_progress);
        if others >= limit && self.pending() > limit {
            return Err(Failure::Unavailable(format!(
                "overloaded: {limit} requests are in progress"
            )));
        }
        Ok(admitted)
    }

    /// "No server" is said only from a cache that is up to date, and not on the strength of writes
    /// that are getting nowhere.
    fn miss(&self, Question { order, counts_miss, is_key_own, scope }: &Question) -> Failure {
        let request = &order.request;
        if let Err(why) = self.watch.check() {
            return Failure::Unavailable(format!("cannot tell whether a server is free: {why}"));
        }
        if self.peek(|desk| desk.is_stalled_for(request, Now::read())) {
            return Failure::Unavailable(
                "overloaded: the matching servers have writes that are held up".into(),
            );
        }
        // A dry run sees copies of requests, which another allocator answers.
        let key = order.key.filter(|_| *is_key_own);
        if *counts_miss && !order.is_dry_run && self.misses.lock().add(request, key, Instant::now())
        {
            self.demand_changed().notify_one();
        }
        let subjects = self.subjects(request, Explanation::MOST);
        Failure::NoServer(self.explain(request, scope.as_deref(), subjects))
    }
}
