//! All that names one Fleet, whether or not the Fleet exists.

use std::sync::Arc;

use foldhash::HashMap;
use muster_fleet::ServerEvent;
use muster_model::{
    Fleet, FleetDemand, Server, Uid,
    scaler::{AgonesScaler, Scaler},
};
use muster_policy::{Learner, Now, Parameters, Plan, Policy, Scaling, Unit};
use parking_lot::Mutex;

use crate::review_pace::ReviewPace;

pub(crate) type Members<T> = HashMap<Uid, Arc<T>>;

pub(crate) struct FleetState {
    pub fleets: Members<Fleet>,
    pub servers: Members<Server>,
    /// Those of its overflow Fleets, which its learner counts as its own.
    pub overflow_servers: Members<Server>,
    pub scalers: Members<Scaler>,
    pub agones_scalers: Members<AgonesScaler>,
    pub demand: FleetDemand,
    /// Every replica measures every Fleet, so a new leader, or a new Adaptive policy, knows it.
    pub learner: Learner,
    /// The scalers that have an Adaptive policy, and so store what is learnt, with their units.
    learning: HashMap<Uid, Vec<Unit>>,
    /// The scaler in charge. It stays so while it names this Fleet and is no dry run.
    pub owner: Option<Uid>,
    /// The state of the step for reviews of this Fleet.
    pub reviews: Arc<Mutex<Scaling>>,
    pub review_pace: ReviewPace,
}

impl FleetState {
    pub fn new(now: Now) -> Self {
        Self {
            fleets: Members::default(),
            servers: Members::default(),
            overflow_servers: Members::default(),
            scalers: Members::default(),
            agones_scalers: Members::default(),
            demand: FleetDemand::default(),
            learner: Learner::new(&Parameters::USUAL, now),
            learning: HashMap::default(),
            owner: None,
            reviews: Arc::default(),
            review_pace: ReviewPace::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fleets.is_empty()
            && self.servers.is_empty()
            && self.scalers.is_empty()
            && self.agones_scalers.is_empty()
    }

    pub fn fleet(&self) -> Option<&Arc<Fleet>> {
        self.fleets.values().max_by_key(|fleet| fleet.meta.version)
    }

    /// Whether any scaler of its own may size it.
    pub fn has_scaler(&self) -> bool {
        !self.agones_scalers.is_empty() || self.scalers.values().any(|one| !one.spec.dry_run)
    }

    /// Shows the learner a change to a server of the overflow.
    pub fn see_overflow(&mut self, event: &ServerEvent, now: Now) {
        let Some(uid) = event.server().map(|server| &server.meta.uid) else { return };
        let before = match &event.after {
            Some(after) => self.overflow_servers.insert(uid.clone(), after.clone()),
            None => self.overflow_servers.remove(uid),
        };
        self.learner.see(&ServerEvent { before, ..event.clone() }, now);
    }

    /// Measures the seats that a policy needs, from now on.
    pub fn follow(&mut self, policy: &Policy, now: Now) {
        for unit in policy.units() {
            let servers = self.servers.values().chain(self.overflow_servers.values());
            self.learner.follow(unit, servers.map(|server| &**server), now);
        }
        let needed = || policy.units().chain(self.learning.values().flatten());
        self.learner.trim(|unit| needed().any(|needed| needed == unit));
    }

    /// Takes in what is new in a scaler of this Fleet: its policy, or its stored memory.
    pub fn apply_scaler(&mut self, old: Option<&Scaler>, new: &Scaler, now: Now) {
        let is_edited = old.is_none_or(|old| old.spec != new.spec);
        if is_edited {
            self.learning.retain(|uid, _| *uid != new.meta.uid && self.scalers.contains_key(uid));
            let plan = Plan::new(&new.spec).ok();
            if let Some(plan) = plan.filter(|plan| plan.policy.units().next().is_some()) {
                self.follow(&plan.policy, now);
                self.learning.insert(new.meta.uid.clone(), plan.policy.units().cloned().collect());
            }
        }
        let memory = &new.status.memory;
        let is_news = is_edited || old.is_some_and(|old| old.status.memory != *memory);
        if is_news
            && !memory.is_empty()
            && let Err(why) = self.learner.recall(memory, &new.spec.fleet_name)
        {
            tracing::warn!(scaler = %new.meta.full_name(), why, "cannot read status.memory; learning anew");
        }
    }

    /// What the scaler is to store; `None` if its policy does not learn.
    pub fn memory_for(&self, scaler: &Scaler) -> Option<String> {
        let learns = self.learning.contains_key(&scaler.meta.uid);
        learns.then(|| self.learner.memory(&scaler.spec.fleet_name))
    }

    /// Puts the scaler in charge of the Fleet, or says what is in charge instead.
    pub fn claim(&mut self, scaler: &Scaler) -> Result<(), String> {
        if let Some(name) = self.agones_scalers.values().map(|agones| &agones.meta.name).min() {
            return Err(format!("Agones' FleetAutoscaler {name}"));
        }
        let contenders = self.scalers.values().filter(|other| !other.spec.dry_run);
        let owner = contenders.min_by_key(|other| {
            let is_owner = self.owner.as_ref() == Some(&other.meta.uid);
            let was_owner = other.status.controlled_fleet == other.spec.fleet_name;
            (!is_owner, !was_owner, other.meta.created, &other.meta.name)
        });
        let Some(owner) = owner else { return Ok(()) };
        self.owner = Some(owner.meta.uid.clone());
        if owner.meta.uid == scaler.meta.uid {
            return Ok(());
        }
        Err(format!("FleetScaler {}", owner.meta.name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scaler(counter: &str) -> Scaler {
        let adaptive = json!({"missRate": "1%", "maxReplicas": 9, "counter": counter});
        let policy = json!({"type": "Adaptive", "adaptive": adaptive});
        let spec = json!({"fleetName": "arena", "policy": policy});
        serde_json::from_value(json!({"metadata": {"uid": "own"}, "spec": spec})).unwrap()
    }

    #[test]
    fn reviews_that_name_many_counters_are_bounded_and_leave_a_scalers_own() {
        let (own, now) = (scaler("seats"), Now::read());
        let mut state = FleetState::new(now);
        state.apply_scaler(None, &own, now);
        for n in 0..20 {
            state.follow(&Plan::new(&scaler(&format!("other{n}")).spec).unwrap().policy, now);
        }
        let memory = state.memory_for(&own).unwrap();
        assert!(memory.contains("counter/seats/1") && memory.contains("other19"), "{memory}");
        assert_eq!(memory.matches("counter/").count(), 8);
    }
}
