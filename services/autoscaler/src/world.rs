//! What the watches have seen, arranged by Fleet, and who must hear of each change.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use muster_cluster::Change;
use muster_fleet::{Diagnosis, Happened, ServerEvent};
use muster_model::{
    Demand, Fleet, FleetDemand, Name, Object, Server, Text, Uid,
    rule::Rulebook,
    scaler::{AgonesScaler, Scaler},
};
use muster_policy::{Delays, Now};
use tokio::sync::Notify;

use crate::{
    fleet_state::{FleetState, Members},
    overflow::Overflows,
    view::{FleetView, Part},
    wakeup::Wakeup,
};

#[derive(Default)]
pub(crate) struct World {
    states: HashMap<Name, FleetState>,
    node_loads: HashMap<Text, u32>,
    /// The state of each Fleet and scaler.
    homes: HashMap<Uid, Name>,
    wakeups: HashMap<Uid, Arc<Wakeup>>,
    roster_changed: Arc<Notify>,
    rulebook: Arc<Rulebook>,
    overflows: Overflows,
}

/// An object's going from one state to another, which may be the same.
struct Move<T> {
    uid: Uid,
    from: Option<Name>,
    to: Option<(Name, Arc<T>)>,
}

impl World {
    /// A server loads its node with or without a Fleet.
    pub fn apply_server(&mut self, event: ServerEvent, now: Now) {
        let Some(uid) = event.server().map(|server| server.meta.uid.clone()) else { return };
        let (old, new) = (event.before.as_deref(), event.after.as_deref());
        self.load_nodes(old.and_then(Server::loaded_node), new.and_then(Server::loaded_node));
        let (from, to) = (old.and_then(Server::fleet_name), new.and_then(Server::fleet_name));
        // To each of two Fleets, a server that changes its label only goes, or only comes.
        let has_moved = from != to;
        let [left, joined] = [&from, &to].map(|name| self.overflows.first_of(name.as_ref()?));
        if let Some(first) = left.filter(|_| left != joined).and_then(|n| self.states.get_mut(n)) {
            first.see_overflow(&ServerEvent { after: None, ..event.clone() }, now);
        }
        if let Some(first) = joined.and_then(|name| self.states.get_mut(name)) {
            first.see_overflow(&event, now);
        }
        if let Some(state) =
            from.as_ref().filter(|_| has_moved).and_then(|n| self.states.get_mut(n))
        {
            let happened = if new.is_some() { Happened::Other } else { event.happened };
            state
                .learner
                .see(&ServerEvent { happened, before: event.before.clone(), after: None }, now);
        }
        let moved = Move { uid, from, to: to.zip(event.after.clone()) };
        if let Some(state) = self.shift(moved, |state| &mut state.servers, now) {
            let before = event.before.filter(|_| !has_moved);
            state.learner.see(&ServerEvent { before, ..event }, now);
        }
    }

    fn load_nodes(&mut self, from: Option<&Text>, to: Option<&Text>) {
        if from == to {
            return;
        }
        for (node, by) in [(to, 1), (from, -1)] {
            let Some(node) = node else { continue };
            let load = self.node_loads.entry(node.clone()).or_default();
            *load = load.saturating_add_signed(by);
            if *load == 0 {
                self.node_loads.remove(node);
            }
        }
    }

    pub fn apply_fleet(&mut self, change: Change<Fleet>, now: Now) {
        let moved = self.rehome(change, |fleet| fleet.meta.full_name());
        self.shift(moved, |state| &mut state.fleets, now);
    }

    pub fn apply_agones_scaler(&mut self, change: Change<AgonesScaler>, now: Now) {
        let moved = self.rehome(change, AgonesScaler::fleet);
        self.shift(moved, |state| &mut state.agones_scalers, now);
        self.settle_overflows(now);
    }

    pub fn apply_scaler(&mut self, change: Change<Scaler>, now: Now) {
        let (uid, new) = split(change.clone());
        let old = self.find_scaler(&uid);
        self.overflows.note(&uid, new.as_ref());
        let is_edited = old.as_ref().map(|old| &old.spec) != new.as_ref().map(|new| &new.spec);
        if new.is_some() {
            self.wakeups.entry(uid).or_default();
        } else {
            self.wakeups.remove(&uid);
        }
        if old.is_some() != new.is_some() {
            self.roster_changed.notify_one();
        }
        let moved = self.rehome(change, Scaler::fleet);
        if let Some((state, new)) = self.shift(moved, |state| &mut state.scalers, now).zip(new) {
            state.apply_scaler(old.as_deref(), &new, now);
        }
        if is_edited {
            self.settle_overflows(now);
        }
    }

    /// Each learner is shown the servers that have joined its overflow, and those that have left.
    fn settle_overflows(&mut self, now: Now) {
        let has_scaler = |fleet: &Name| self.states.get(fleet).is_some_and(FleetState::has_scaler);
        for first in self.overflows.settle(has_scaler) {
            let states = self.overflows.of(&first).filter_map(|fleet| self.states.get(fleet));
            let joined = Vec::from_iter(states.flat_map(|state| state.servers.values().cloned()));
            let Some(state) = self.states.get_mut(&first) else { continue };
            let left =
                Vec::from_iter(state.overflow_servers.values().map(|s| (Some(s.clone()), None)));
            for (before, after) in
                left.into_iter().chain(joined.into_iter().map(|s| (None, Some(s))))
            {
                state.see_overflow(&ServerEvent { happened: Happened::Other, before, after }, now);
            }
            self.wake(&first);
        }
    }

    pub fn set_rules(&mut self, rulebook: Arc<Rulebook>) {
        let (old, new) = (&*self.rulebook, &*rulebook);
        let has_turned = |node: &&Text| new.nodes.has_changed(node, &old.nodes);
        let turned: HashSet<&Text> = self.node_loads.keys().filter(has_turned).collect();
        let is_changed = |name: &Name, state: &FleetState| {
            (!Arc::ptr_eq(&old.fleets, &new.fleets) && old.fleets.get(name) != new.fleets.get(name))
                || (!turned.is_empty()
                    && state.servers.values().any(|s| turned.contains(&s.status.node_name)))
        };
        for (name, _) in self.states.iter().filter(|(name, state)| is_changed(name, state)) {
            self.wake(name);
        }
        self.rulebook = rulebook;
    }

    /// All the requests that wait now.
    pub fn set_waiting(&mut self, demand: &Demand, now: Now) {
        let mut by_first = Demand::new();
        for (fleet, waiting) in demand {
            by_first
                .entry(self.overflows.first_of(fleet).unwrap_or(fleet).clone())
                .or_default()
                .add(waiting);
        }
        for (name, state) in &mut self.states {
            let demand = by_first.remove(name).unwrap_or_default();
            if state.demand != demand {
                state.learner.hear_waiting(&demand, now);
                state.demand = demand;
                wake(state, &self.wakeups);
            }
        }
    }

    pub fn add_misses(&mut self, fleet: &Name, missed: &FleetDemand, are_first: bool, now: Now) {
        if let Some(state) = self.states.get_mut(self.overflows.first_of(fleet).unwrap_or(fleet)) {
            state.learner.hear_misses(missed, are_first, now);
            wake(state, &self.wakeups);
        }
    }

    pub fn wake(&self, fleet: &Name) {
        let fleets = [fleet].into_iter().chain(self.overflows.first_of(fleet));
        fleets
            .filter_map(|name| self.states.get(name))
            .for_each(|state| wake(state, &self.wakeups));
    }

    fn rehome<T: Object>(&mut self, change: Change<T>, home: fn(&T) -> Name) -> Move<T> {
        let (uid, new) = split(change);
        let to = new.map(|new| (home(&new), new));
        let from = match &to {
            Some((home, _)) => self.homes.insert(uid.clone(), home.clone()),
            None => self.homes.remove(&uid),
        };
        Move { uid, from, to }
    }

    /// Makes the move, and wakes both states. Returns the one that now has the object.
    fn shift<T>(
        &mut self,
        Move { uid, from, to }: Move<T>,
        members: fn(&mut FleetState) -> &mut Members<T>,
        now: Now,
    ) -> Option<&mut FleetState> {
        if let Some(from) = from.filter(|from| to.as_ref().is_none_or(|(to, _)| to != from))
            && let Some(state) = self.states.get_mut(&from)
        {
            members(state).remove(&uid);
            if state.is_empty() {
                self.states.remove(&from);
            }
            self.wake(&from);
        }
        let (to, object) = to?;
        self.overflows.first_of(&to).inspect(|first| self.wake(first));
        let state = self.states.entry(to).or_insert_with(|| FleetState::new(now));
        members(state).insert(uid, object);
        wake(state, &self.wakeups);
        Some(state)
    }

    pub fn roster(&self) -> HashMap<Uid, Arc<Wakeup>> {
        self.wakeups.clone()
    }

    pub fn roster_changed(&self) -> Arc<Notify> {
        self.roster_changed.clone()
    }

    /// Another leader may give Fleets to other scalers meanwhile.
    pub fn end_term(&mut self) {
        self.states.values_mut().for_each(|state| state.owner = None);
    }

    pub fn node_load(&self, node: &Text) -> u32 {
        self.node_loads.get(node).copied().unwrap_or(0)
    }

    pub fn state(&mut self, fleet: &Name) -> Option<&mut FleetState> {
        self.states.get_mut(fleet)
    }

    pub fn find_scaler(&self, uid: &Uid) -> Option<Arc<Scaler>> {
        self.states.get(self.homes.get(uid)?)?.scalers.get(uid).cloned()
    }

    /// `diagnoses` are those of the Fleet, and then of each of the scaler's overflow.
    pub fn snapshot(
        &mut self,
        fleet: &Name,
        scaler: Option<&Scaler>,
        diagnoses: Vec<Diagnosis>,
        delays: Delays,
        now: Now,
    ) -> Option<FleetView> {
        let overflow = scaler.map_or(&[][..], |scaler| &scaler.spec.overflow);
        let is_dry_run = scaler.is_some_and(|scaler| scaler.spec.dry_run);
        let others =
            overflow.iter().map(|one| (fleet.sibling(&one.fleet_name), Some(one.max_replicas)));
        let part = |((name, most), diagnosis): ((Name, Option<i32>), Diagnosis)| {
            let is_ours =
                most.is_none() || is_dry_run || self.overflows.first_of(&name) == Some(fleet);
            let state = self.states.get(&name).filter(|_| is_ours)?;
            let servers = state.servers.values().cloned().collect();
            Some(Part { fleet: state.fleet()?.clone(), most, servers, diagnosis })
        };
        let all = [(fleet.clone(), None)].into_iter().chain(others);
        let parts = Vec::from_iter(all.zip(diagnoses).filter_map(part));
        let no_node_for = parts.iter().filter_map(|part| part.diagnosis.no_node_for).max();
        let state = self.states.get_mut(fleet).filter(|state| state.fleet().is_some())?;
        Some(FleetView {
            parts,
            demand: state.demand.clone(),
            knowledge: state.learner.know(Delays { no_node_for, ..delays }, now),
            book: self.rulebook.clone(),
        })
    }

    /// Puts a scaler in charge of its Fleet, or says what is in charge instead. A dry run needs
    /// no charge.
    pub fn claim_fleet(&mut self, scaler: &Scaler) -> Result<(), String> {
        let state = self.states.get_mut(&scaler.fleet()).filter(|_| !scaler.spec.dry_run);
        state.map_or(Ok(()), |state| state.claim(scaler))
    }
}

fn wake(state: &FleetState, wakeups: &HashMap<Uid, Arc<Wakeup>>) {
    state.scalers.keys().filter_map(|uid| wakeups.get(uid)).for_each(|wakeup| wakeup.wake());
}

fn split<T: Object>(change: Change<T>) -> (Uid, Option<Arc<T>>) {
    match change {
        Change::Seen(object) => (object.meta().uid.clone(), Some(object)),
        Change::Gone(uid) => (uid, None),
    }
}
