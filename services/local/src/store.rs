//! The seam's local side: objects in memory, with versions, conditional writes and watches.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use jiff::Timestamp;
use muster_cluster::{Change, Cluster, Error, Event, Fleets, Servers, Sink, Watch};
use muster_model::{
    Fleet, Meta, Name, Object, Server, State, Uid, Version,
    scaler::{AgonesScaler, Scaler, ScalerStatus},
};
use parking_lot::Mutex;
use tokio::sync::mpsc;

pub struct Store {
    pub servers: Table<Server>,
    pub fleets: Table<Fleet>,
    pub scalers: Table<Scaler>,
    /// The games that are watching each server.
    followers: Arc<Mutex<HashMap<Uid, Vec<Follower>>>>,
}

type Follower = mpsc::Sender<Arc<Server>>;

/// A watch that falls this far behind is ended, rather than left with a gap.
const MAX_BACKLOG: usize = 4096;

/// An object whose version the store can set.
pub trait Stored: Object + Clone + PartialEq {
    fn meta_mut(&mut self) -> &mut Meta;
}

macro_rules! stored {
    ($($kind:ty),+) => {
        $(impl Stored for $kind {
            fn meta_mut(&mut self) -> &mut Meta { &mut self.meta }
        })+
    };
}

stored!(Server, Fleet, Scaler);

/// Hears of each change with the object as it was before.
type Observer<T> = Box<dyn Fn(Option<&T>, &Change<T>) + Send>;

/// Observers are called with the table locked, so they see its changes in order.
#[derive(Default)]
pub struct Table<T>(Mutex<Rows<T>>);

#[derive(Default)]
struct Rows<T> {
    objects: HashMap<Uid, Arc<T>>,
    version: u64,
    observers: Vec<Observer<T>>,
}

impl<T: Stored> Rows<T> {
    fn put(&mut self, mut object: T) -> Arc<T> {
        self.version += 1;
        object.meta_mut().version = Version(self.version);
        let object = Arc::new(object);
        let old = self.objects.insert(object.meta().uid.clone(), object.clone());
        let change = Change::Seen(object.clone());
        self.observers.iter().for_each(|observe| observe(old.as_deref(), &change));
        object
    }
}

impl<T: Stored> Table<T> {
    /// Gives the object its uid and its time of creation.
    pub fn create(&self, mut object: T) -> Arc<T> {
        let meta = object.meta_mut();
        let uid = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        (meta.uid, meta.created, meta.generation) = (uid.to_string().into(), Timestamp::now(), 1);
        self.0.lock().put(object)
    }

    pub fn get(&self, uid: &Uid) -> Option<Arc<T>> {
        self.0.lock().objects.get(uid).cloned()
    }

    pub fn find(&self, name: &Name) -> Option<Arc<T>> {
        let named = |meta: &Meta| meta.name == name.name && meta.namespace == name.namespace;
        self.0
            .lock()
            .objects
            .values()
            .filter(|o| named(o.meta()))
            .max_by_key(|o| o.meta().created)
            .cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.lock().objects.values().cloned().collect()
    }

    /// Changes an object as it is at this moment. If `change` fails or changes nothing, nothing is
    /// stored. `None` when the object is gone.
    pub fn update<E>(
        &self,
        uid: &Uid,
        change: impl FnOnce(&mut T) -> Result<(), E>,
    ) -> Option<Result<Arc<T>, E>> {
        let mut rows = self.0.lock();
        let old = rows.objects.get(uid)?.clone();
        let mut new = T::clone(&old);
        Some(change(&mut new).map(|()| if new == *old { old } else { rows.put(new) }))
    }

    pub fn edit(&self, uid: &Uid, change: impl FnOnce(&mut T)) -> Option<Arc<T>> {
        let infallible = |object: &mut T| {
            change(object);
            Ok::<(), ()>(())
        };
        self.update(uid, infallible)?.ok()
    }

    /// Stores `new` only if the object is still at the version of `old`.
    pub fn swap(&self, old: &T, new: T) -> Result<Version, Error> {
        let mut rows = self.0.lock();
        match rows.objects.get(&old.meta().uid) {
            None => Err(Error::Gone),
            Some(stored) if stored.meta().version != old.meta().version => Err(Error::Conflict),
            Some(_) => Ok(rows.put(new).meta().version),
        }
    }

    pub fn delete(&self, uid: &Uid) {
        let mut rows = self.0.lock();
        if let Some(old) = rows.objects.remove(uid) {
            rows.observers
                .iter()
                .for_each(|observe| observe(Some(&old), &Change::Gone(uid.clone())));
        }
    }

    pub fn observe(&self, observer: impl Fn(Option<&T>, &Change<T>) + Send + 'static) {
        let mut rows = self.0.lock();
        rows.objects.values().for_each(|object| observer(None, &Change::Seen(object.clone())));
        rows.observers.push(Box::new(observer));
    }

    fn watch(&self, sink: Sink<T>) -> Watch {
        self.observe(move |_, change| sink(change.clone()));
        Watch::default()
    }
}

impl Default for Store {
    fn default() -> Self {
        let (servers, fleets, scalers, followers) = Default::default();
        let store = Self { servers, fleets, scalers, followers };
        let followers = store.followers.clone();
        store.servers.observe(move |_, change| match change {
            Change::Seen(server) => {
                let mut followers = followers.lock();
                followers
                    .get_mut(&server.meta.uid)
                    .into_iter()
                    .for_each(|all| all.retain(|one| one.try_send(server.clone()).is_ok()));
            }
            Change::Gone(uid) => drop(followers.lock().remove(uid)),
        });
        store
    }
}

impl Store {
    /// A server as it is now, and then every state that it takes.
    pub(crate) fn follow(&self, uid: &Uid) -> mpsc::Receiver<Arc<Server>> {
        let (follower, states) = mpsc::channel(MAX_BACKLOG);
        let rows = self.servers.0.lock();
        if let Some(Ok(())) = rows.objects.get(uid).map(|server| follower.try_send(server.clone()))
        {
            self.followers.lock().entry(uid.clone()).or_default().push(follower);
        }
        states
    }

    /// Gives a server its one final state. Returns whether it had none before.
    pub(crate) fn end_server(&self, uid: &Uid, state: State, reason: Option<String>) -> bool {
        let ended = self.servers.update(uid, |server| {
            if server.status.state.is_final() {
                return Err(());
            }
            (server.status.state, server.status.reason) = (state, reason.map(Into::into));
            Ok(())
        });
        matches!(ended, Some(Ok(_)))
    }
}

impl Cluster for Store {
    fn watch_servers(&self, sink: Sink<Server>) -> Watch {
        self.servers.watch(sink)
    }

    fn watch_fleets(&self, sink: Sink<Fleet>) -> Watch {
        self.fleets.watch(sink)
    }

    /// The services log what goes well themselves.
    fn record(&self, Event { kind, subject, warning, message, .. }: Event) {
        if warning {
            tracing::warn!("{} {}: {message}", kind.name, subject.name);
        }
    }
}

#[async_trait]
impl Servers for Store {
    async fn write(&self, before: &Server, after: &Server) -> Result<Version, Error> {
        let (Server { meta, status, receipts }, mut new) = (after.clone(), before.clone());
        (new.meta.labels, new.meta.annotations) = (meta.labels, meta.annotations);
        (new.status.counters, new.status.lists) = (status.counters, status.lists);
        (new.status.state, new.receipts) = (status.state, receipts);
        self.servers.swap(before, new)
    }

    async fn read(&self, name: &Name) -> Result<Option<Server>, Error> {
        Ok(self.servers.find(name).as_deref().cloned())
    }
}

#[async_trait]
impl Fleets for Store {
    fn watch_scalers(&self, sink: Sink<Scaler>) -> Watch {
        self.scalers.watch(sink)
    }

    /// With no Agones here, FleetAutoscalers are stored and run as FleetScalers.
    fn watch_agones_scalers(&self, _: Sink<AgonesScaler>) -> Watch {
        Watch::default()
    }

    async fn scale(
        &self,
        fleet: &Name,
        replicas: i32,
        seen: Option<Version>,
    ) -> Result<Version, Error> {
        let uid = self.fleets.find(fleet).ok_or(Error::Gone)?.meta.uid.clone();
        let scaled = self.fleets.update(&uid, |fleet| {
            if seen.is_some_and(|seen| seen != fleet.meta.version) {
                return Err(Error::Conflict);
            }
            fleet.replicas = replicas;
            Ok(())
        });
        Ok(scaled.ok_or(Error::Gone)??.meta.version)
    }

    async fn set_status(&self, scaler: &Meta, status: &ScalerStatus) -> Result<Version, Error> {
        let stored = self.scalers.edit(&scaler.uid, |scaler| scaler.status = status.clone());
        stored.map(|scaler| scaler.meta.version).ok_or(Error::Gone)
    }
}
