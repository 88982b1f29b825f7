//! The autoscaler as a program composes it.

use std::sync::Arc;

use axum::Router;
use foldhash::HashMap;
use muster_cluster::{Change, Error, Fleets, Sink, Watch};
use muster_model::{Demand, Uid};
use muster_serve::metrics::Metrics;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    metrics::{self, Instruments},
    review, worker,
    world::World,
};

pub struct Autoscaler {
    pub(crate) cluster: Arc<dyn Fleets>,
    pub(crate) world: Arc<Mutex<World>>,
    pub(crate) instruments: Instruments,
    servers: Watch,
    fleets: Watch,
    scalers: Watch,
    agones_scalers: Watch,
}

fn sink<T: 'static>(world: &Arc<Mutex<World>>, apply: fn(&mut World, Change<T>)) -> Sink<T> {
    let world = world.clone();
    Arc::new(move |change| apply(&mut world.lock(), change))
}

impl Autoscaler {
    pub fn start(
        cluster: Arc<dyn Fleets>,
        mut demand: watch::Receiver<Arc<Demand>>,
        metrics: &Metrics,
    ) -> Arc<Self> {
        let world = Arc::<Mutex<World>>::default();
        let autoscaler = Arc::new(Self {
            servers: cluster.watch_servers(sink(&world, World::server)),
            fleets: cluster.watch_fleets(sink(&world, World::fleet)),
            scalers: cluster.watch_scalers(sink(&world, World::scaler)),
            agones_scalers: cluster.watch_agones_scalers(sink(&world, World::agones_scaler)),
            instruments: Instruments::new(metrics),
            world: world.clone(),
            cluster,
        });
        metrics::mirror(metrics, &autoscaler);
        tokio::spawn(async move {
            while demand.changed().await.is_ok() {
                let demand = demand.borrow_and_update().clone();
                world.lock().demand(&demand);
            }
        });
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
        named("Fleets", &self.fleets)?;
        optional("FleetScalers", &self.scalers)?;
        optional("FleetAutoscalers", &self.agones_scalers)
    }

    /// Whether the counts can be trusted enough to remove servers.
    pub(crate) fn is_fresh(&self) -> bool {
        self.ready().is_ok() && self.servers.failure().or(self.fleets.failure()).is_none()
    }

    /// Runs a worker for each FleetScaler, for as long as it is polled. Only one process may.
    pub async fn lead(self: &Arc<Self>) {
        struct Term<'a>(&'a Autoscaler);
        impl Drop for Term<'_> {
            fn drop(&mut self) {
                self.0.instruments.leader.set(0.0);
                self.0.world.lock().end_term();
            }
        }

        let _term = Term(self);
        self.instruments.leader.set(1.0);
        let roster_changed = self.world.lock().roster_changed();
        let mut workers: HashMap<Uid, AbortOnDropHandle<()>> = HashMap::default();
        loop {
            let roster = self.world.lock().roster();
            workers.retain(|uid, _| roster.contains_key(uid));
            for (uid, bell) in roster {
                let start = |uid: &Uid| tokio::spawn(worker::run(self.clone(), uid.clone(), bell));
                workers.entry(uid).or_insert_with_key(|uid| AbortOnDropHandle::new(start(uid)));
            }
            roster_changed.notified().await;
        }
    }
}
