//! What must hold of the desks: after each step, and once all is quiet.

use std::sync::Arc;

use muster_fleet::Playability;
use muster_model::{KeyedGrant, ReplicaId, Server, State};

use super::{Replica, World, rules};
use crate::{
    audit::{Checked, Violation, ensure},
    callers::party_of,
    store::players,
};

impl World {
    /// No ticket waits beside a server that would do for it.
    pub(super) fn check_waiters(&self, id: ReplicaId) -> Checked {
        let Replica { desk, watch, .. } = &self.replicas[&id];
        let waiting = desk.waiting_requests();
        let shown = Vec::from_iter(
            watch
                .known
                .keys()
                .filter(|_| !waiting.is_empty())
                .filter_map(|uid| desk.index().get(uid)),
        );
        let is_closed = |server: &Server| {
            let (terms, nodes) = (desk.index().terms_for(server), &desk.index().rulebook().nodes);
            !Playability::of(server, terms, nodes).can_play()
                || terms.is_some_and(|terms| rules::is_closed(server, terms, &shown))
        };
        for request in waiting.iter().take(2).chain(waiting.last()) {
            let added = &request.actions.lists[&"players".into()].add;
            if let Some(server) = shown.iter().find(|server| {
                request.matches(server)
                    && !added.iter().any(|player| players(server).contains(player))
                    && !is_closed(server)
                    && !desk.index().is_held_back_from(&server.meta.uid, request)
                    && !desk.is_held(&server.meta.uid)
            }) {
                return Err(Violation(format!("a request waits beside {}", server.meta.name)));
            }
        }
        Ok(())
    }

    /// Once nothing more happens, every caller has an answer and every cache is true.
    pub(super) fn check_rest(&self) -> Checked {
        let is_seated = |server: &Server, grant: &KeyedGrant| {
            let mut keys = players(server).iter().filter_map(|p| self.parties[party_of(p)].key);
            server.is(State::Allocated) && keys.any(|key| key == grant.key)
        };
        for (id, Replica { desk, attempts, .. }) in &self.replicas {
            ensure(attempts.is_empty(), || {
                format!("replica {id} never answered {:?}", attempts.keys())
            })?;
            ensure(desk.is_idle(), || format!("replica {id} holds on to something"))?;
            for (uid, stored) in &self.store.servers {
                let is_true = desk.index().get(uid).is_some_and(|known| {
                    // It may leave out the keys that have ended, and nothing else.
                    let mut live = Server::clone(stored);
                    if let Some(ledger) = &mut live.ledger {
                        Arc::make_mut(ledger).grants.retain(|grant| {
                            is_seated(stored, grant) || known.grant_of(grant.key.hash).is_some()
                        });
                    }
                    **known == live
                });
                ensure(is_true, || format!("replica {id} is wrong about {uid}"))?;
            }
            let census = desk.index().census(&Default::default(), None);
            let known: u32 = census.iter().flat_map(|census| census.states()).map(|(_, n)| n).sum();
            ensure(known as usize == self.store.servers.len(), || {
                format!("replica {id} has ghosts")
            })?;
        }
        let followed_from = self.replicas.values().map(|replica| replica.watch.listed_at).min();
        self.audit.check_duplicates(&self.store, followed_from.unwrap())?;
        self.check_stranded()
    }

    /// With no fault, and no other replica to race, no seat is kept for a caller who hung up.
    fn check_stranded(&self) -> Checked {
        if !self.weather.is_calm() || self.weather.replicas > 1 {
            return Ok(());
        }
        let allocated = self.store.servers.values().filter(|server| server.is(State::Allocated));
        for id in allocated.flat_map(|server| players(server)).map(party_of) {
            let party = &self.parties[id];
            ensure(party.key.is_some() || !party.has_cancelled, || {
                format!("party {id} hung up, and its seat is stranded")
            })?;
        }
        Ok(())
    }
}
