//! The autoscaler as a program composes it.

use std::{sync::Arc, time::Duration};

use axum::Router;
use foldhash::HashMap;
use muster_cluster::{Change, Error, Fitness, Fleets, Mirror, Rules, ServerLives, Sink, Watch};
use muster_model::{
    DemandReport, Fleet, Name, Text, Uid,
    rule::{Builds, RuleSpec},
    scaler::Scaler,
};
use muster_policy::{Cache, Delays, Now, Situation};
use muster_serve::metrics::{gauge, on_scrape};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    demand,
    metrics::{self, Readings},
    review,
    view::FleetView,
    wakeup::Wakeup,
    worker,
    world::World,
};

pub struct Autoscaler {
    pub(crate) cluster: Arc<dyn Fleets>,
    pub(crate) world: Arc<Mutex<World>>,
    pub(crate) readings: Readings,
    /// The full name of its Lease; empty if it needs none.
    pub(crate) lease: Text,
    pub(crate) starts: Arc<ServerLives>,
    servers: Watch,
    fleets: Arc<Mirror<Fleet>>,
    scalers: Watch,
    agones_scalers: Watch,
}

struct Worker {
    wakeup: Arc<Wakeup>,
    _task: AbortOnDropHandle<()>,
}

fn sink<T: 'static>(world: &Arc<Mutex<World>>, apply: fn(&mut World, Change<T>, Now)) -> Sink<T> {
    let world = world.clone();
    Arc::new(move |change| apply(&mut world.lock(), change, Now::read()))
}

impl Autoscaler {
    pub fn start(
        cluster: Arc<dyn Fleets>,
        reports: mpsc::Receiver<DemandReport>,
        lease: Option<&Name>,
    ) -> Arc<Self> {
        let world = Arc::<Mutex<World>>::default();
        let to_world = sink(&world, World::apply_fleet);
        let fleets = Arc::new(Mirror::start(|to_mirror| {
            cluster.watch_fleets(Arc::new(move |change| {
                to_world(change.clone());
                to_mirror(change);
            }))
        }));
        let needs_sets = |rule: &RuleSpec| rule.builds == Builds::CurrentOnly;
        let ruled = world.clone();
        Rules::start(cluster.clone(), fleets.clone(), needs_sets, move |book| {
            ruled.lock().set_rules(book)
        });
        let starts = ServerLives::new(cluster.start_times());
        let (to_starts, to_world) = (starts.clone(), world.clone());
        let woken = world.clone();
        tokio::spawn(starts.clone().follow(cluster.clone(), move |fleet| woken.lock().wake(fleet)));
        let autoscaler = Arc::new(Self {
            starts,
            servers: cluster.watch_servers(Arc::new(move |change| {
                let event = to_starts.tell(&change);
                to_world.lock().apply_server(event, Now::read());
            })),
            fleets,
            scalers: cluster.watch_scalers(sink(&world, World::apply_scaler)),
            agones_scalers: cluster.watch_agones_scalers(sink(&world, World::apply_agones_scaler)),
            readings: Readings::default(),
            lease: lease.map(|name| name.to_string().into()).unwrap_or_default(),
            world: world.clone(),
            cluster,
        });
        metrics::start_at_zero();
        let scraped = autoscaler.clone();
        on_scrape(move || {
            gauge!("muster_autoscaler_watch_stale").set(f64::from(scraped.ready().is_err()));
            scraped.readings.draw();
        });
        tokio::spawn(demand::take_in(reports, world));
        autoscaler
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Router {
        review::routes(self.clone())
    }

    /// Returns unless the autoscaler is deadlocked.
    pub fn live(&self) {
        drop(self.world.lock());
    }

    /// A cluster may lack either kind of scaler: the webhook needs no FleetScalers.
    pub fn ready(&self) -> Result<(), String> {
        let named =
            |name: &str, watch: &Watch| watch.check().map_err(|why| format!("{name}: {why}"));
        let optional = |name, watch: &Watch| match watch.failure() {
            Some(Error::NoResource) => Ok(()),
            _ => named(name, watch),
        };
        named("GameServers", &self.servers)?;
        named("Fleets", &self.fleets.watch)?;
        optional("FleetScalers", &self.scalers)?;
        optional("FleetAutoscalers", &self.agones_scalers)
    }

    pub(crate) fn cache(&self) -> Cache {
        if self.ready().is_err() {
            Cache::Stale
        } else if self.servers.failure().or(self.fleets.watch.failure()).is_some() {
            Cache::Interrupted
        } else {
            Cache::Fresh
        }
    }

    pub(crate) fn fitness(&self) -> Fitness {
        match self.ready() {
            Err(why) => Fitness::Stale { why, is_listed: self.is_listed() },
            Ok(()) if self.cache() == Cache::Fresh => Fitness::Fresh,
            Ok(()) => Fitness::Interrupted,
        }
    }

    /// Whether it has seen the whole cluster, however long ago.
    pub(crate) fn is_listed(&self) -> bool {
        let watches = [&self.servers, &self.fleets.watch, &self.scalers, &self.agones_scalers];
        let is_absent = |watch: &Watch| watch.failure() == Some(Error::NoResource);
        watches.into_iter().all(|watch| watch.is_listed() || is_absent(watch))
    }

    /// With the `scaler`'s overflow. `lag` is how long the size that is decided from it must last.
    pub(crate) fn snapshot(
        &self,
        fleet: &Name,
        scaler: Option<&Scaler>,
        lag: Duration,
        now: Now,
    ) -> Option<FleetView> {
        let names =
            [fleet.clone()].into_iter().chain(scaler.iter().flat_map(|one| one.fleets().skip(1)));
        let diagnoses = names.map(|name| self.starts.diagnose(&name)).collect();
        let delays = Delays { lag, silence: self.servers.silence(), no_node_for: None };
        self.world.lock().snapshot(fleet, scaler, diagnoses, delays, now)
    }

    /// Lends a snapshot in the form that the step takes. The world is not locked meanwhile.
    pub(crate) fn with_situation<R>(
        &self,
        snapshot: Option<&FleetView>,
        look: impl FnOnce(Option<Situation>) -> R,
    ) -> R {
        FleetView::show(snapshot, &|node| self.world.lock().node_load(node), look)
    }

    /// Runs a worker for each FleetScaler, for as long as it is polled. Only one process may.
    pub async fn lead(self: &Arc<Self>) {
        struct Term<'a>(&'a Autoscaler);
        impl Drop for Term<'_> {
            fn drop(&mut self) {
                gauge!("muster_autoscaler_leader").set(0.0);
                self.0.world.lock().end_term();
            }
        }

        let _term = Term(self);
        gauge!("muster_autoscaler_leader").set(1.0);
        let roster_changed = self.world.lock().roster_changed();
        let mut workers: HashMap<Uid, Worker> = HashMap::default();
        loop {
            let roster = self.world.lock().roster();
            // A scaler that went and came back, as in a restore of etcd, has a new wakeup.
            workers.retain(|uid, worker| {
                roster.get(uid).is_some_and(|wakeup| Arc::ptr_eq(wakeup, &worker.wakeup))
            });
            for (uid, wakeup) in roster {
                workers.entry(uid).or_insert_with_key(|uid| {
                    let task = tokio::spawn(worker::run(self.clone(), uid.clone(), wakeup.clone()));
                    Worker { wakeup, _task: AbortOnDropHandle::new(task) }
                });
            }
            roster_changed.notified().await;
        }
    }
}
