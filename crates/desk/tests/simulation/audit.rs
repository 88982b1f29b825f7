//! The invariants. Each write is checked as it is committed, and each answer as it is given.

use std::collections::BTreeMap;

use muster_desk::{FENCE, Grant, Refusal, upkeep::Cause};
use muster_model::{Name, ReplicaId, Server, State, Uid, Version};

use crate::{
    callers::{Party, PartyId, party_of},
    store::{SEATS, Store, joins, players, present},
    tally::Tally,
    weather::Time,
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
    reclaims: BTreeMap<Name, usize>,
    /// The parties with no key that were told for certain that they got nothing.
    refused: BTreeMap<PartyId, Refusal>,
    /// Until when a key's record may have been missing, and a cache may have shown a past that a
    /// restore undid.
    pub records_unsure_until: Option<Time>,
    pub restored_until: Option<Time>,
    /// Whether a rule says where games report their players.
    pub knows_occupancy: bool,
}

struct Commit {
    server: Uid,
    version: Version,
    writer: ReplicaId,
    is_undone: bool,
}

impl Audit {
    /// `after` is about to replace `stored`.
    pub fn write(
        &mut self,
        store: &Store,
        stored: &Server,
        after: &Server,
        writer: ReplicaId,
        parties: &[Party],
    ) -> Checked {
        let (name, state) = (&stored.meta.name, stored.status.state);
        ensure(stored.is_allocatable(), || format!("{name} was written while {state}"))?;
        if after.last_allocated() == stored.last_allocated() && after.status != stored.status {
            return self.taking_back(stored, after, parties);
        }
        let joined = players(after).strip_prefix(players(stored));
        let joined =
            joined.ok_or_else(|| Violation(format!("the players of {name} were overwritten")))?;
        if after.receipts.writes().last().is_some_and(|write| write.replica == FENCE) {
            self.tally.count("fences");
            return ensure(after.status == stored.status, || format!("a fence changed {name}"));
        }
        if after.receipts.released() != stored.receipts.released() && joined.is_empty() {
            return Ok(());
        }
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
            self.check_first_seat(store, id, &parties[id], writer)?;
            let version = Version(store.version.0 + 1);
            let commit =
                Commit { server: stored.meta.uid.clone(), version, writer, is_undone: false };
            self.commits.entry(id).or_default().push(commit);
        }
        Ok(())
    }

    fn taking_back(&mut self, stored: &Server, after: &Server, parties: &[Party]) -> Checked {
        let name = &stored.meta.name;
        self.tally.count("writes that took back");
        ensure(stored.is(State::Allocated), || format!("{name} was written while Ready"))?;
        for id in players(stored).iter().filter(|p| !players(after).contains(p)).map(party_of) {
            ensure(parties[id].has_cancelled, || {
                format!("the seat of party {id} was overwritten")
            })?;
        }
        let staying = players(after).iter().filter(|p| !parties[party_of(p)].has_cancelled);
        ensure(joins(after) >= staying.count(), || {
            format!("a grant on {name} was taken back twice, or from another match")
        })?;
        if after.status.state != State::Shutdown {
            return Ok(());
        }
        self.tally.count("unused servers shut down");
        let is_unused =
            players(stored).iter().all(|player| parties[party_of(player)].has_cancelled);
        ensure(is_unused, || format!("{name} was shut down under a party that wants it"))?;
        self.check_shutdown(stored)
    }

    /// A rule's write is about to replace `stored`.
    pub fn chore(&mut self, stored: &Server, after: &Server, cause: Cause) -> Checked {
        let (name, state) = (&stored.meta.name, stored.status.state);
        let wanted = if cause == Cause::Draining { State::Ready } else { State::Allocated };
        ensure(state == wanted, || format!("{name} was written while {state}, for {cause:?}"))?;
        self.tally.count(match cause {
            Cause::Draining => "servers retired",
            Cause::Empty => "empty servers reclaimed",
            Cause::MaxAge => "old servers reclaimed",
            Cause::Seats(_) => "servers with seats freed",
        });
        if matches!(cause, Cause::Empty | Cause::MaxAge) {
            *self.reclaims.entry(stored.group()).or_default() += 1;
        }
        match cause {
            Cause::MaxAge => Ok(()),
            Cause::Draining | Cause::Empty => self.check_shutdown(stored),
            Cause::Seats(_) => {
                let seated = present(stored).iter().filter(|p| players(stored).contains(p));
                let are_kept = seated.into_iter().all(|player| players(after).contains(player));
                ensure(are_kept, || format!("{name} lost the seat of one who shows as a player"))
            }
        }
    }

    /// How many servers of this one's Fleet have been reclaimed.
    pub fn reclaims_in(&self, server: &Server) -> usize {
        self.reclaims.get(&server.group()).copied().unwrap_or(0)
    }

    fn check_shutdown(&self, stored: &Server) -> Checked {
        ensure(!self.knows_occupancy || present(stored).is_empty(), || {
            format!("{} was shut down while it shows a player", stored.meta.name)
        })
    }

    fn check_first_seat(
        &mut self,
        store: &Store,
        id: PartyId,
        party: &Party,
        writer: ReplicaId,
    ) -> Checked {
        if let Some(refusal) = self.refused.get(&id) {
            return Err(Violation(format!(
                "party {id} was told no ({refusal:?}), and then seated"
            )));
        }
        let mut earlier =
            self.commits.get(&id).into_iter().flatten().filter(|commit| !commit.is_undone);
        if party.key.is_none() {
            return ensure(earlier.next().is_none(), || format!("party {id} was seated twice"));
        }
        let is_held = |commit: &&Commit| {
            let server =
                store.servers.get(&commit.server).filter(|server| server.is(State::Allocated));
            server.is_some_and(|server| players(server).iter().any(|player| party_of(player) == id))
        };
        let Some(held) = earlier.rfind(is_held) else { return Ok(()) };
        // The documented limit: another process, and a record that may have been missing.
        let overlaps = |until: Option<Time>| until.is_some_and(|until| until >= party.began);
        let is_excused = (held.writer != writer && overlaps(self.records_unsure_until))
            || overlaps(self.restored_until);
        self.tally.count("second servers excused");
        ensure(is_excused, || {
            format!("the key of party {id} holds two servers, having been seated twice")
        })
    }

    pub fn answer(
        &mut self,
        id: PartyId,
        party: &Party,
        answer: &Result<Grant, Refusal>,
    ) -> Checked {
        let mut commits = self.commits.get(&id).into_iter().flatten();
        match answer {
            Ok(Grant { server, writes, .. }) => {
                self.tally.count(if *writes > 0 { "grants" } else { "replays" });
                let is_written = commits.any(|commit| commit.server == server.meta.uid);
                ensure(is_written, || {
                    format!("party {id} was told of {} with no write", server.meta.name)
                })
            }
            Err(Refusal::InDoubt(_)) => {
                self.tally.count("answers in doubt");
                Ok(())
            }
            Err(Refusal::Invalid(problem)) => Err(Violation(format!("party {id}: {problem}"))),
            Err(_) if party.key.is_some() => Ok(()),
            Err(refusal) => {
                let is_seated = commits.any(|commit| !commit.is_undone);
                self.refused.insert(id, refusal.clone());
                ensure(!is_seated, || {
                    format!("party {id} was told no ({refusal:?}), and has a seat")
                })
            }
        }
    }

    /// A restore has taken back the writes after `version`.
    pub fn undo_after(&mut self, version: Version) {
        for commit in self.commits.values_mut().flatten().filter(|commit| commit.version > version)
        {
            commit.is_undone = true;
        }
    }
}
