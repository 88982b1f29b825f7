//! Allocation in this cluster: the desk behind its lock, with the watch and the writers around it.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use muster_cluster::{Change, Mirror, Servers, Watch};
use muster_model::{Fleet, ReplicaId, Text};
use muster_selection::Request;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::timeout_at,
};
use tokio_util::task::TaskTracker;

use crate::{
    Settings,
    claims::Claims,
    commit,
    demand::Misses,
    desk::{Answer, Desk, Keyed, Ticket, TicketId},
    front::Call,
    keys::{self, KeyLocks},
    metrics::Instruments,
    miss,
    outcome::{Failure, Grant, Reply},
    throttle::Throttle,
};

pub(crate) struct Engine {
    pub servers: Arc<dyn Servers>,
    pub claims: Option<Arc<Claims>>,
    pub settings: Settings,
    pub instruments: Instruments,
    pub replica: ReplicaId,
    pub throttle: Throttle,
    pub key_locks: KeyLocks,
    /// Only for demand and for naming fleets that have no servers; allocation does not wait for it.
    pub fleets: Mirror<Fleet>,
    pub demand_changed: Notify,
    misses: Mutex<Misses>,
    desk: Mutex<Desk>,
    watch: OnceLock<Watch>,
    writers: TaskTracker,
    in_progress: AtomicUsize,
}

impl Engine {
    pub fn start(
        replica: ReplicaId,
        servers: Arc<dyn Servers>,
        claims: Option<Arc<Claims>>,
        instruments: Instruments,
        settings: Settings,
    ) -> Arc<Self> {
        let engine = Arc::new(Self {
            desk: Mutex::new(Desk::new(replica, settings.max_waiting_requests as usize)),
            fleets: Mirror::start(|sink| servers.watch_fleets(sink)),
            throttle: Throttle::new(&settings),
            key_locks: KeyLocks::default(),
            demand_changed: Notify::new(),
            misses: Mutex::default(),
            watch: OnceLock::new(),
            writers: TaskTracker::new(),
            in_progress: AtomicUsize::new(0),
            servers,
            claims,
            settings,
            instruments,
            replica,
        });
        engine.watch.get_or_init(|| {
            let watcher = engine.clone();
            engine.servers.watch_servers(Arc::new(move |change| {
                watcher.desk(|desk| match change {
                    Change::Seen(server) => desk.see(server),
                    Change::Gone(uid) => desk.forget(&uid),
                });
            }))
        });
        engine
    }

    pub fn watch(&self) -> &Watch {
        self.watch.wait()
    }

    /// Changes the desk, and starts the work that the change calls for.
    pub fn desk<R>(self: &Arc<Self>, change: impl FnOnce(&mut Desk) -> R) -> R {
        let (result, effects) = self.desk.lock().step(Instant::now(), change);
        for uid in effects.opened {
            self.writers.spawn(commit::run(self.clone(), uid));
        }
        if effects.waiters_changed {
            self.demand_changed.notify_one();
        }
        result
    }

    pub fn peek<R>(&self, look: impl FnOnce(&Desk) -> R) -> R {
        look(&self.desk.lock())
    }

    /// Requests in progress that are not waiting for a server.
    pub fn pending(&self) -> usize {
        self.in_progress.load(Relaxed).saturating_sub(self.peek(Desk::waiting))
    }

    pub fn take_misses(&self) -> Misses {
        std::mem::take(&mut self.misses.lock())
    }

    pub async fn close(self: &Arc<Self>) {
        self.desk(Desk::close);
        self.writers.close();
        self.writers.wait().await;
    }

    pub async fn allocate(
        self: &Arc<Self>,
        call: &Call,
        request: Arc<Request>,
        wait_until: Option<Instant>,
    ) -> Result<Reply, Failure> {
        if !self.watch().is_listed() {
            return Err(Failure::Unavailable("the servers are not listed yet".into()));
        }
        let _admitted = self.admit()?;
        let granted = match &call.key {
            _ if self.settings.dry_run => self.desk(|desk| desk.preview(&request)),
            Some(key) => {
                let receipt = keys::receipt(key, &request, &call.message);
                Box::pin(keys::allocate(self, receipt, &request, wait_until)).await
            }
            None => match self.submit(request.clone(), None, wait_until).await {
                Answer::Done(outcome) => outcome,
                Answer::KeyTaken(_) => Err(Failure::key_reused()),
            },
        };
        match granted {
            Ok(Grant { server, fleet, writes }) => {
                self.instruments.granted(writes, call.key.is_some());
                Ok(Reply { message: muster_wire::reply(&server), fleet })
            }
            Err(Failure::NoServer(_)) => Err(self.miss(&request)),
            Err(failure) => Err(failure),
        }
    }

    /// Hands a request to the desk, and takes it back if the caller leaves or its wait ends.
    pub async fn submit(
        self: &Arc<Self>,
        request: Arc<Request>,
        key: Option<Keyed>,
        wait_until: Option<Instant>,
    ) -> Answer {
        struct Waiting<'a>(&'a Arc<Engine>, TicketId);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.desk(|desk| desk.stop_waiting(self.1));
            }
        }

        let (reply, mut answer) = oneshot::channel();
        let id = self.desk(|desk| desk.submit(Ticket::new(request, key, wait_until, reply)));
        let mut answered = None;
        if let Some(until) = wait_until {
            let _waiting = Waiting(self, id);
            answered = timeout_at(until.into(), &mut answer).await.ok();
        }
        let answered = match answered {
            Some(answered) => answered,
            None => answer.await,
        };
        answered.unwrap_or(Answer::Done(Err(Failure::InDoubt("its writer stopped".into()))))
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
    fn miss(&self, request: &Arc<Request>) -> Failure {
        if let Err(why) = self.watch().check() {
            return Failure::Unavailable(format!("cannot tell whether a server is free: {why}"));
        }
        if self.peek(|desk| desk.is_stalled_for(request)) {
            return Failure::Unavailable(
                "overloaded: the matching servers have writes that are held up".into(),
            );
        }
        // A dry run sees copies of requests, which another allocator answers.
        if !self.settings.dry_run && self.misses.lock().add(request) {
            self.demand_changed.notify_one();
        }
        let names = request.fleets();
        let labels = match names.first() {
            Some(fleet) if self.knows(&request.namespace, fleet) => {
                [&request.namespace, fleet.as_str()]
            }
            Some(_) => ["", "unknown"],
            None => ["", "none"],
        };
        self.instruments.misses.with_label_values(&labels).inc();
        let named =
            |f: &Fleet| f.meta.namespace == request.namespace && names.contains(&&f.meta.name);
        let fleets = self.fleets.filter(named);
        Failure::NoServer(self.peek(|desk| miss::explain(desk.index(), request, &fleets)))
    }

    /// Whether the cluster has this fleet, so that its name is safe as a metric's label.
    pub fn knows(&self, namespace: &Text, fleet: &Text) -> bool {
        let named = |f: &Fleet| f.meta.name == *fleet && f.meta.namespace == *namespace;
        self.peek(|desk| desk.index().census(namespace, Some(fleet)).is_some())
            || !self.fleets.filter(named).is_empty()
    }
}
