//! The invariants. Each write is checked as it is committed, and each answer as it is given.

use std::{collections::BTreeMap, fmt};

use muster_desk::{FENCE, Grant, Refusal};
use muster_model::{ReplicaId, Server, State, Uid, Version};

use crate::{
    callers::{Party, PartyId, party_of},
    store::{SEATS, Store, players},
    weather::Time,
};

#[derive(Debug)]
pub struct Violation(pub String);

pub type Checked = Result<(), Violation>;

pub fn ensure(holds: bool, what: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(Violation(what())) }
}

/// How often each thing happened.
#[derive(Debug, Default)]
pub struct Tally(BTreeMap<&'static str, u64>);

#[derive(Default)]
pub struct Audit {
    pub tally: Tally,
    commits: BTreeMap<PartyId, Vec<Commit>>,
    /// The parties with no key that were told for certain that they got nothing.
    refused: BTreeMap<PartyId, Refusal>,
    /// Until when a key's record may have been missing, and a cache may have shown a past that a
    /// restore undid.
    pub records_unsure_until: Option<Time>,
    pub restored_until: Option<Time>,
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
        let joined = players(after).strip_prefix(players(stored));
        let joined =
            joined.ok_or_else(|| Violation(format!("the players of {name} were overwritten")))?;
        if after.receipts.writes().last().is_some_and(|write| write.replica == FENCE) {
            self.tally.count("fences");
            return ensure(after.status == stored.status, || format!("a fence changed {name}"));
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

impl Tally {
    pub fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>10} {what}"))
    }
}
