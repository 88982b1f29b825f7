//! What the watches have seen, arranged by Fleet, and who must hear of each change.

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;
use muster_cluster::Change;
use muster_model::{
    Demand, Fleet, FleetDemand, Name, Object, Server, Text, Uid,
    scaler::{AgonesScaler, Scaler},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct World {
    sites: HashMap<Name, Site>,
    /// Every server, with or without a Fleet: all of them load their nodes.
    servers: HashMap<Uid, Arc<Server>>,
    node_loads: HashMap<Text, u32>,
    /// The site of each Fleet and scaler.
    homes: HashMap<Uid, Name>,
    bells: HashMap<Uid, Arc<Bell>>,
    roster_changed: Arc<Notify>,
}

/// All that names one Fleet, whether or not the Fleet exists.
#[derive(Default)]
struct Site {
    fleets: Members<Fleet>,
    servers: Members<Server>,
    scalers: Members<Scaler>,
    agones_scalers: Members<AgonesScaler>,
    demand: FleetDemand,
    /// The scaler in charge. It stays so while it names this Fleet and is no dry run.
    owner: Option<Uid>,
}

type Members<T> = HashMap<Uid, Arc<T>>;

/// Wakes a worker, and remembers since when it has had news.
#[derive(Default)]
pub(crate) struct Bell {
    notify: Notify,
    since: Mutex<Option<Instant>>,
}

impl Bell {
    pub fn ring(&self) {
        self.since.lock().get_or_insert_with(Instant::now);
        self.notify.notify_one();
    }

    pub async fn rung(&self) {
        self.notify.notified().await;
    }

    pub fn take(&self) -> Option<Instant> {
        self.since.lock().take()
    }
}

/// One Fleet at one moment.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub fleet: Option<Arc<Fleet>>,
    pub servers: Vec<Arc<Server>>,
    pub demand: FleetDemand,
}

impl World {
    pub fn server(&mut self, change: Change<Server>) {
        let (uid, new) = split(change);
        let old = match &new {
            Some(new) => self.servers.insert(uid.clone(), new.clone()),
            None => self.servers.remove(&uid),
        };
        let [to, from] = [&new, &old].map(|server| server.as_deref().and_then(Server::loaded_node));
        for (node, by) in [(to, 1), (from, -1)] {
            if let Some(node) = node.filter(|_| to != from) {
                let load = self.node_loads.entry(node.clone()).or_default();
                *load = load.saturating_add_signed(by);
                if *load == 0 {
                    self.node_loads.remove(node);
                }
            }
        }
        let new = new.and_then(|new| Some((new.fleet_name()?, new)));
        self.shift(uid, old.and_then(|old| old.fleet_name()), new, |site| &mut site.servers);
    }

    pub fn fleet(&mut self, change: Change<Fleet>) {
        self.rehome(change, |fleet| fleet.meta.full_name(), |site| &mut site.fleets);
    }

    pub fn agones_scaler(&mut self, change: Change<AgonesScaler>) {
        self.rehome(change, AgonesScaler::fleet, |site| &mut site.agones_scalers);
    }

    pub fn scaler(&mut self, change: Change<Scaler>) {
        let roster = self.bells.len();
        match &change {
            Change::Seen(scaler) => drop(self.bells.entry(scaler.meta.uid.clone()).or_default()),
            Change::Gone(uid) => drop(self.bells.remove(uid)),
        }
        if self.bells.len() != roster {
            self.roster_changed.notify_one();
        }
        self.rehome(change, Scaler::fleet, |site| &mut site.scalers);
    }

    pub fn demand(&mut self, demand: &Demand) {
        for (name, site) in &mut self.sites {
            let demand = demand.get(name).cloned().unwrap_or_default();
            if site.demand != demand {
                site.demand = demand;
                site.ring(&self.bells);
            }
        }
    }

    fn rehome<T: Object>(
        &mut self,
        change: Change<T>,
        home: fn(&T) -> Name,
        members: fn(&mut Site) -> &mut Members<T>,
    ) {
        let (uid, new) = split(change);
        let new = new.map(|new| (home(&new), new));
        let old = match &new {
            Some((home, _)) => self.homes.insert(uid.clone(), home.clone()),
            None => self.homes.remove(&uid),
        };
        self.shift(uid, old, new, members);
    }

    /// Moves an object from one site to another, which may be the same, and wakes both.
    fn shift<T>(
        &mut self,
        uid: Uid,
        from: Option<Name>,
        to: Option<(Name, Arc<T>)>,
        members: fn(&mut Site) -> &mut Members<T>,
    ) {
        if let Some(from) = from.filter(|from| to.as_ref().is_none_or(|(to, _)| to != from))
            && let Some(site) = self.sites.get_mut(&from)
        {
            members(site).remove(&uid);
            site.ring(&self.bells);
            if site.is_empty() {
                self.sites.remove(&from);
            }
        }
        if let Some((to, object)) = to {
            let site = self.sites.entry(to).or_default();
            members(site).insert(uid, object);
            site.ring(&self.bells);
        }
    }

    pub fn roster(&self) -> HashMap<Uid, Arc<Bell>> {
        self.bells.clone()
    }

    pub fn roster_changed(&self) -> Arc<Notify> {
        self.roster_changed.clone()
    }

    /// Another leader may give Fleets to other scalers meanwhile.
    pub fn end_term(&mut self) {
        self.sites.values_mut().for_each(|site| site.owner = None);
    }

    pub fn node_load(&self, node: &Text) -> u32 {
        self.node_loads.get(node).copied().unwrap_or(0)
    }

    pub fn find_scaler(&self, uid: &Uid) -> Option<Arc<Scaler>> {
        self.sites.get(self.homes.get(uid)?)?.scalers.get(uid).cloned()
    }

    pub fn snapshot(&self, fleet: &Name) -> Snapshot {
        self.sites.get(fleet).map_or_else(Snapshot::default, |site| Snapshot {
            fleet: site.fleets.values().max_by_key(|fleet| fleet.meta.version).cloned(),
            servers: site.servers.values().cloned().collect(),
            demand: site.demand.clone(),
        })
    }

    /// What is in charge of this scaler's Fleet, if the scaler itself is not.
    pub fn rival(&mut self, scaler: &Scaler) -> Option<String> {
        let site = self.sites.get_mut(&scaler.fleet()).filter(|_| !scaler.spec.dry_run)?;
        if let Some(name) = site.agones_scalers.values().map(|agones| &agones.meta.name).min() {
            return Some(format!("Agones' FleetAutoscaler {name}"));
        }
        let contenders = site.scalers.values().filter(|other| !other.spec.dry_run);
        let owner = contenders.min_by_key(|other| {
            let incumbent = other.status.controlled_fleet == other.spec.fleet_name;
            (
                site.owner.as_ref() != Some(&other.meta.uid),
                !incumbent,
                other.meta.created,
                &other.meta.name,
            )
        })?;
        site.owner = Some(owner.meta.uid.clone());
        (owner.meta.uid != scaler.meta.uid).then(|| format!("FleetScaler {}", owner.meta.name))
    }
}

impl Site {
    fn ring(&self, bells: &HashMap<Uid, Arc<Bell>>) {
        self.scalers.keys().filter_map(|uid| bells.get(uid)).for_each(|bell| bell.ring());
    }

    fn is_empty(&self) -> bool {
        self.fleets.is_empty()
            && self.servers.is_empty()
            && self.scalers.is_empty()
            && self.agones_scalers.is_empty()
    }
}

fn split<T: Object>(change: Change<T>) -> (Uid, Option<Arc<T>>) {
    match change {
        Change::Seen(object) => (object.meta().uid.clone(), Some(object)),
        Change::Gone(uid) => (uid, None),
    }
}
