//! The invariants. Each write is checked as it is committed, and each answer as it is given.

use std::collections::{BTreeMap, BTreeSet};

use muster_desk::{Answer, Grant, KeyStatus, Refusal};
use muster_model::{EndReason, Name, Server, State, Text, Uid, Version};
use muster_rules::Action;

use crate::{
    callers::{Party, PartyId, party_of},
    store::{SEATS, Store, has_acknowledged, joins, players, present},
    tally::Tally,
};

#[derive(Debug)]
pub struct Violation(pub String);

pub type Checked = Result<(), Violation>;

pub fn ensure(holds: bool, what: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(Violation(what())) }
}

#[derive(Default)]
pub struct Audit {
    pub tally: Tally,
    commits: BTreeMap<PartyId, Vec<Commit>>,
    /// The servers that rules have reclaimed, by Fleet.
    reclaims: BTreeMap<Name, BTreeSet<Uid>>,
    /// The parties with no key that were told for certain that they got nothing.
    refused: BTreeMap<PartyId, Refusal>,
    /// The version at which a replica last listed the servers.
    pub listed_at: Version,
    /// The parties whose grant, or its end, a restore has undone.
    rolled_back: BTreeSet<PartyId>,
    /// Whether a rule says where games report their players.
    pub knows_occupancy: bool,
    pub acknowledges: bool,
}

struct Commit {
    server: Uid,
    version: Version,
    /// With a key, as the ledger has it.
    time: Option<i64>,
    /// The position of the party's earlier commit, if that still held its server at the time.
    duplicate_of: Option<usize>,
    stamp: Option<Text>,
    needs_acknowledgement: bool,
    /// Whether it has been taken back for lack of one.
    is_silenced: bool,
    is_told: bool,
    is_undone: bool,
}

impl Commit {
    fn is_on(&self, server: &Server, id: PartyId) -> bool {
        self.server == server.meta.uid && self.time == server.grant_of(id as u128).map(|g| g.time)
    }

    fn is_held(&self, store: &Store, id: PartyId) -> bool {
        let stored =
            store.servers.get(&self.server).filter(|_| !self.is_undone && self.time.is_some());
        stored.is_some_and(|server| {
            self.is_on(server, id)
                && players(server).iter().any(|player| party_of(player) == id)
                && store.ready_at[&self.server] < self.version
        })
    }
}

impl Audit {
    /// `after` is about to replace `stored`.
    pub fn write(
        &mut self,
        store: &Store,
        stored: &Server,
        after: &Server,
        parties: &[Party],
    ) -> Checked {
        let (name, state) = (&stored.meta.name, stored.status.state);
        ensure(stored.is_allocatable(), || format!("{name} was written while {state}"))?;
        if after.last_allocated() == stored.last_allocated() {
            return self.taking_back(store, stored, after, parties);
        }
        let joined = players(after).strip_prefix(players(stored));
        let joined =
            joined.ok_or_else(|| Violation(format!("the players of {name} were overwritten")))?;
        ensure(after.is(State::Allocated) && !joined.is_empty(), || {
            format!("{name} was written twice, or for nobody")
        })?;
        ensure(players(after).len() <= SEATS, || format!("{name} is overfilled"))?;
        if joined.len() > 1 {
            self.tally.count("shared writes");
        }
        for id in joined.iter().map(party_of) {
            let is_alone = state == State::Ready && joined.len() == 1;
            ensure(is_alone || !parties[id].wants_whole_server, || {
                format!("{name} was granted twice")
            })?;
            self.check_first_seat(store, id, &parties[id])?;
            let commit = Commit {
                server: stored.meta.uid.clone(),
                version: Version(store.version.0 + 1),
                time: after.grant_of(id as u128).map(|grant| grant.time),
                duplicate_of: self
                    .commits_of(id)
                    .iter()
                    .position(|commit| commit.is_held(store, id)),
                stamp: after.last_allocated().cloned(),
                needs_acknowledgement: after
                    .keyed_grants()
                    .last()
                    .is_some_and(|grant| grant.needs_acknowledgement),
                is_silenced: false,
                is_told: false,
                is_undone: false,
            };
            self.commits.entry(id).or_default().push(commit);
        }
        Ok(())
    }

    fn taking_back(
        &mut self,
        store: &Store,
        stored: &Server,
        after: &Server,
        parties: &[Party],
    ) -> Checked {
        let name = &stored.meta.name;
        self.tally.count("writes that took back");
        ensure(stored.is(State::Allocated), || format!("{name} was written while Ready"))?;
        for id in players(stored).iter().filter(|p| !players(after).contains(p)).map(party_of) {
            let commit =
                self.commits.get_mut(&id).unwrap().iter_mut().rfind(|c| c.is_on(stored, id));
            let is_silent = |c: &&mut Commit| {
                c.needs_acknowledgement && !c.is_told && !has_acknowledged(stored, c.stamp.as_ref())
            };
            if let Some(commit) = commit.filter(is_silent) {
                commit.is_silenced = true;
            }
        }
        let is_unwanted = |id: PartyId| {
            let commit = self.commits_of(id).iter().rfind(|commit| commit.is_on(stored, id));
            let is_duplicate = commit.is_some_and(|commit| {
                commit.duplicate_of.is_some()
                    && (!commit.is_told || self.was_hidden(store, id, commit))
            });
            let is_given_up = commit.is_some_and(|c| {
                c.is_silenced || (self.acknowledges && parties[id].key.is_none() && !c.is_told)
            });
            parties[id].has_cancelled || is_duplicate || is_given_up || self.was_restored(id)
        };
        let removed = Vec::from_iter(
            players(stored).iter().filter(|p| !players(after).contains(p)).map(party_of),
        );
        for id in &removed {
            ensure(is_unwanted(*id), || format!("the seat of party {id} was overwritten"))?;
        }
        let is_unused = players(stored).iter().map(party_of).all(is_unwanted);
        if !self.acknowledges && removed.iter().any(|id| !parties[*id].has_cancelled) {
            self.tally.count("duplicates taken back");
        }
        let staying = players(after).iter().filter(|p| !parties[party_of(p)].has_cancelled);
        ensure(joins(after) >= staying.count(), || {
            format!("a grant on {name} was taken back twice, or from another match")
        })?;
        if after.status.state != State::Shutdown {
            return Ok(());
        }
        self.tally.count("unused servers shut down");
        ensure(is_unused, || format!("{name} was shut down under a party that wants it"))?;
        self.check_shutdown(stored)
    }

    /// A rule's write is about to replace `stored`.
    pub fn rule_write(&mut self, stored: &Server, after: &Server, action: Action) -> Checked {
        let (name, state) = (&stored.meta.name, stored.status.state);
        let wanted = if action == Action::Retire { State::Ready } else { State::Allocated };
        ensure(state == wanted, || format!("{name} was written while {state}, for {action:?}"))?;
        self.tally.count(match action {
            Action::Retire => "servers retired",
            Action::ReclaimEmpty => "empty servers reclaimed",
            Action::ReclaimOld => "old servers reclaimed",
            Action::FreeSeats(_) => "servers with seats freed",
            Action::TellOfDrain | Action::CallOffDrain => "drain notices",
        });
        if matches!(action, Action::ReclaimEmpty | Action::ReclaimOld) {
            self.reclaims.entry(stored.group()).or_default().insert(stored.meta.uid.clone());
        }
        match action {
            Action::ReclaimOld => Ok(()),
            Action::TellOfDrain | Action::CallOffDrain => {
                ensure(after.status == stored.status, || {
                    format!("a notice changed the status of {name}")
                })
            }
            Action::Retire | Action::ReclaimEmpty => self.check_shutdown(stored),
            Action::FreeSeats(_) => {
                let seated = present(stored).iter().filter(|p| players(stored).contains(p));
                let are_kept = seated.into_iter().all(|player| players(after).contains(player));
                ensure(are_kept, || format!("{name} lost the seat of one who shows as a player"))
            }
        }
    }

    /// How many servers of this one's Fleet have been reclaimed.
    pub fn reclaims_in(&self, server: &Server) -> usize {
        self.reclaims.get(&server.group()).map_or(0, BTreeSet::len)
    }

    fn check_shutdown(&self, stored: &Server) -> Checked {
        ensure(!self.knows_occupancy || present(stored).is_empty(), || {
            format!("{} was shut down while it shows a player", stored.meta.name)
        })
    }

    fn commits_of(&self, id: PartyId) -> &[Commit] {
        self.commits.get(&id).map_or(&[], Vec::as_slice)
    }

    fn was_restored(&self, id: PartyId) -> bool {
        self.rolled_back.contains(&id)
    }

    /// Whether the key's first match has ended, and a list may have hidden that the two overlapped.
    fn was_hidden(&self, store: &Store, id: PartyId, commit: &Commit) -> bool {
        let first = commit.duplicate_of.map(|position| &self.commits_of(id)[position]);
        self.listed_at >= commit.version && first.is_some_and(|first| !first.is_held(store, id))
    }

    /// While a grant waits for its game, the server can end, and the request go on.
    fn has_seat(&self, store: &Store, id: PartyId) -> bool {
        let is_there = |commit: &Commit| {
            let server = store.servers.get(&commit.server).filter(|s| s.is(State::Allocated));
            server.is_some_and(|server| players(server).iter().any(|player| party_of(player) == id))
        };
        let may_be_restored = self.was_restored(id);
        self.commits_of(id)
            .iter()
            .any(|c| !c.is_undone && (!self.acknowledges || (is_there(c) && !may_be_restored)))
    }

    pub fn looked_up(
        &mut self,
        store: &Store,
        id: PartyId,
        party: &Party,
        status: &KeyStatus,
    ) -> Checked {
        match status {
            KeyStatus::Allocated(server) => {
                self.tally.count("lookups of running matches");
                self.told(store, id, party, server, false)
            }
            KeyStatus::Ended { reason, server } => {
                self.tally.count(reason.name());
                let has_ended = self
                    .commits_of(id)
                    .iter()
                    .any(|c| c.server.as_str() == server && !c.is_held(store, id));
                let is_true =
                    if *reason == EndReason::Released { party.has_cancelled } else { has_ended };
                ensure(is_true || self.was_restored(id), || {
                    format!("party {id} was told of an end ({reason}) that never was")
                })
            }
            KeyStatus::Waiting | KeyStatus::Unknown => Ok(()),
        }
    }

    fn check_first_seat(&self, store: &Store, id: PartyId, party: &Party) -> Checked {
        if let Some(refusal) = self.refused.get(&id) {
            return Err(Violation(format!(
                "party {id} was told no ({refusal:?}), and then seated"
            )));
        }
        ensure(!self.has_seat(store, id) || party.key.is_some(), || {
            format!("party {id} was seated twice")
        })
    }

    /// Once all is quiet. Some replica's watch has shown each change since `followed_from`.
    pub fn check_duplicates(&self, store: &Store, followed_from: Version) -> Checked {
        self.commits.iter().try_for_each(|(id, commits)| {
            let is_left = |c: &&Commit| {
                c.duplicate_of.is_some() && c.version > followed_from && c.is_held(store, *id)
            };
            let left = commits.iter().find(is_left).filter(|_| !self.was_restored(*id));
            left.map_or(Ok(()), |left| {
                Err(Violation(format!("party {id} kept a second server, {}", left.server)))
            })
        })
    }

    fn told(
        &mut self,
        store: &Store,
        id: PartyId,
        party: &Party,
        server: &Server,
        is_flagged: bool,
    ) -> Checked {
        let (name, commits) = (&server.meta.name, self.commits_of(id));
        let position = commits.iter().rposition(|commit| commit.is_on(server, id));
        let position = position
            .ok_or_else(|| Violation(format!("party {id} was told of {name} with no write")))?;
        let Commit { stamp, needs_acknowledgement, is_silenced, .. } = &commits[position];
        let is_loaded =
            store.servers.get(&server.meta.uid).is_none_or(|s| has_acknowledged(s, stamp.as_ref()));
        let is_due = !needs_acknowledgement || is_loaded || (is_flagged && party.key.is_none());
        ensure((is_due && !is_silenced) || self.was_restored(id), || {
            format!("party {id} was told of {name}, which is silent")
        })?;
        if commits[position].duplicate_of.is_some() {
            let is_excused =
                self.was_restored(id) || self.was_hidden(store, id, &commits[position]);
            ensure(is_excused, || format!("party {id} was told of a second server, {name}"))?;
            self.tally.count(match self.was_restored(id) {
                true => "second servers told after a restore",
                false => "second servers told after the first had ended",
            });
        }
        self.commits.get_mut(&id).unwrap()[position].is_told = true;
        Ok(())
    }

    pub fn answer(
        &mut self,
        store: &Store,
        id: PartyId,
        party: &Party,
        answer: &Result<Answer, Refusal>,
    ) -> Checked {
        match answer {
            Ok(Answer::Granted(Grant { server, writes, unacknowledged, .. })) => {
                self.tally.count(if *writes > 0 { "grants" } else { "replays" });
                self.told(store, id, party, server, unacknowledged.is_some())
            }
            Ok(other) => Err(Violation(format!("party {id} was answered {other:?}"))),
            Err(Refusal::InDoubt(_)) => {
                self.tally.count("answers in doubt");
                Ok(())
            }
            Err(Refusal::Invalid(problem)) => Err(Violation(format!("party {id}: {problem}"))),
            Err(_) if party.key.is_some() => Ok(()),
            Err(refusal) => {
                let is_seated = self.has_seat(store, id);
                self.refused.insert(id, refusal.clone());
                ensure(!is_seated, || {
                    format!("party {id} was told no ({refusal:?}), and has a seat")
                })
            }
        }
    }

    /// The store is about to go back to the backup.
    pub fn restore(&mut self, store: &Store, backup: &Store) {
        // A reclaim that it undoes has not happened.
        let is_back =
            |uid: &Uid| backup.servers.get(uid).is_some_and(|server| server.is_allocatable());
        self.reclaims.values_mut().for_each(|servers| servers.retain(|uid| !is_back(uid)));
        for (id, commits) in &mut self.commits {
            for commit in commits {
                let is_in = |store: &Store| {
                    let server =
                        store.servers.get(&commit.server).filter(|s| s.is(State::Allocated));
                    server.is_some_and(|server| players(server).iter().any(|p| party_of(p) == *id))
                };
                let is_newer = commit.version > backup.version;
                if (is_newer && !commit.is_undone) || is_in(store) != is_in(backup) {
                    self.rolled_back.insert(*id);
                }
                commit.is_undone |= is_newer;
            }
        }
    }
}
