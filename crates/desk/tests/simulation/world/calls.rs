//! Calls and watches on their way: late, lost, turned away, and out of order with each other.

use std::{sync::Arc, time::Duration};

use muster_desk::{Event, Io, IoId, Reply, WriteError};
use muster_model::{ReplicaId, Server, Text, Version};

use super::{Happening, STORM, World};
use crate::{
    audit::{Checked, Violation},
    store::{Change, LOADED},
    weather::{MILLI, SECOND, Sabotage, Time, around},
};

/// How long the allocator waits for the API server.
const CALL_TIMEOUT: Time = 5 * SECOND;

const LONGEST_LIST: Time = 50 * MILLI;

pub(super) struct Sent {
    replica: ReplicaId,
    call: Io,
    /// `None` when the caller has given up on its reply.
    id: Option<IoId>,
    epoch: u32,
}

impl World {
    pub(super) fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.weather.sabotage == Some(sabotage)
    }

    pub(super) fn send(&mut self, replica: ReplicaId, id: IoId, call: Io) -> Checked {
        if let Io::Write { before, after } = &call {
            self.check_order(before, after)?;
            self.check_hold_back(before, after)?;
        }
        let is_faulty = self.now < STORM && self.rng.f64() < self.weather.fault_rate;
        let sent = Sent { replica, call, id: Some(id), epoch: self.epoch };
        if self.now >= self.api_down_until && !is_faulty {
            self.after(3 * MILLI, Happening::Arrive(sent));
            return Ok(());
        }
        let fate = self.rng.u8(..8);
        let reply = match (&sent.call, fate) {
            (Io::Write { .. }, 0..=1) => Reply::Written(Err(WriteError::Busy {
                why: "throttled".into(),
                retry_after: self.rng.bool().then_some(Duration::from_secs(1)),
            })),
            (Io::Write { .. }, 2) => Reply::Written(Err(WriteError::Refused("forbidden".into()))),
            (call, _) => self.no_reply(call),
        };
        let delay = if fate == 7 { CALL_TIMEOUT } else { around(5 * MILLI, &mut self.rng) };
        self.at(self.now + delay, Happening::Deliver(replica, Event::Reply(id, reply)));
        // It is carried out all the same: at once, or long after its sender has moved on.
        if fate >= 4 {
            let mean = if fate == 4 { 2 * SECOND } else { 3 * MILLI };
            self.after(mean, Happening::Arrive(Sent { id: None, ..sent }));
        }
        Ok(())
    }

    fn no_reply(&self, call: &Io) -> Reply {
        match call {
            Io::Write { .. } if self.is_sabotaged(Sabotage::LostRepliesPassForRefusals) => {
                Reply::Written(Err(WriteError::Busy { why: "cut".into(), retry_after: None }))
            }
            Io::Write { .. } => Reply::Written(Err(WriteError::Unknown("cut".into()))),
            Io::Read(_) => Reply::ReadFailed,
        }
    }

    pub(super) fn arrive(&mut self, Sent { replica, call, id, epoch }: Sent) -> Checked {
        let reply = match &call {
            _ if epoch != self.epoch => self.no_reply(&call),
            Io::Read(name) => Reply::Read(self.store.read(name)),
            Io::Write { before, after } => Reply::Written(self.write(replica, before, after)?),
        };
        if let Some(id) = id {
            self.after(2 * MILLI, Happening::Deliver(replica, Event::Reply(id, reply)));
        }
        Ok(())
    }

    fn write(
        &mut self,
        writer: ReplicaId,
        before: &Server,
        after: &Arc<Server>,
    ) -> Result<Result<Version, WriteError>, Violation> {
        let by_rule = self.rule_action(writer, before, after);
        let is_unconditional = self.is_sabotaged(Sabotage::WritesLoseTheirCondition)
            || (by_rule.is_some() && self.is_sabotaged(Sabotage::ReclaimsLoseTheirCondition));
        let stored = match self.store.check(before, !is_unconditional) {
            Ok(stored) => stored,
            Err(error) => {
                self.audit.tally.count("conflicts");
                return Ok(Err(error));
            }
        };
        match by_rule {
            Some(action) => self.audit_rule_write(&stored, after, action)?,
            None => self.audit.write(&self.store, &stored, after, &self.parties)?,
        }
        let mut after = Server::clone(after);
        if self.is_sabotaged(Sabotage::ReceiptsAreNotStored) {
            after.receipts = Default::default();
        }
        if self.weather.acknowledges && after.last_allocated() != stored.last_allocated() {
            self.after(100 * MILLI, Happening::Acknowledge(after.meta.uid.clone()));
        }
        let change = self.store.put(after);
        self.announce(&change);
        Ok(Ok(self.store.version))
    }

    pub(super) fn announce(&mut self, change: &Change) {
        for id in Vec::from_iter(self.replicas.keys().copied()) {
            let watch = &mut self.replicas.get_mut(&id).unwrap().watch;
            watch.busy_until = watch.busy_until.max(self.now + around(2 * MILLI, &mut self.rng));
            let (at, generation) = (watch.busy_until, watch.generation);
            if !watch.is_listing {
                self.at(at, Happening::Watch(id, generation, change.clone()));
            }
        }
    }

    pub(super) fn tell(&mut self, id: ReplicaId, generation: u32, change: Change) -> Checked {
        let is_others =
            |server: &Server| server.receipts.writes().last().is_some_and(|w| w.replica != id);
        if self.is_sabotaged(Sabotage::WatchesHideOthersGrants)
            && matches!(&change, Change::Seen(server) if is_others(server))
        {
            return Ok(());
        }
        let watch = self.replicas.get_mut(&id).map(|replica| &mut replica.watch);
        let Some(watch) = watch.filter(|watch| watch.generation == generation) else {
            return Ok(());
        };
        match change {
            Change::Seen(mut server) => {
                if self.weather.sabotage == Some(Sabotage::WatchesInventAcknowledgements)
                    && self.weather.acknowledges
                {
                    let annotations = &mut Arc::make_mut(&mut server).meta.annotations;
                    annotations.insert(LOADED.into(), "2000-01-01T00:00:00Z".into());
                }
                watch.known.insert(server.meta.uid.clone(), server.meta.version);
                self.step(id, Event::Seen(server))
            }
            Change::Gone(uid) if watch.known.remove(&uid).is_some() => {
                self.step(id, Event::Gone(uid))
            }
            Change::Gone(_) => Ok(()),
            Change::Listed(version) => self.step(id, Event::Listed(Text::default(), version)),
        }
    }

    /// What the real watcher does after a break: it withdraws what is gone, or after a restore all.
    pub(super) fn relist(&mut self, id: ReplicaId) -> Checked {
        let Some(watch) = self.replicas.get_mut(&id).map(|replica| &mut replica.watch) else {
            return Ok(());
        };
        watch.generation += 1;
        watch.is_listing = false;
        let was_restored = std::mem::take(&mut watch.was_restored);
        let gone =
            watch.known.keys().filter(|uid| was_restored || !self.store.servers.contains_key(*uid));
        let seen = self.store.servers.values().cloned().map(Change::Seen);
        let changes =
            gone.cloned().map(Change::Gone).chain(seen).chain([Change::Listed(self.store.version)]);
        let (changes, generation) = (Vec::from_iter(changes), watch.generation);
        (watch.listed_at, self.audit.listed_at) = (self.store.version, self.store.version);
        let (takes, pages) = (self.rng.u64(..LONGEST_LIST), changes.len() as Time);
        watch.busy_until = self.now + takes;
        for (change, page) in changes.into_iter().zip(1..) {
            self.at(self.now + takes * page / pages, Happening::Watch(id, generation, change));
        }
        self.step(id, Event::Listing(Text::default()))
    }
}
