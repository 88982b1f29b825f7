//! What the desk believes about the cluster. News never moves it backwards.

use std::sync::Arc;

use muster_model::{Server, State, Uid};

use super::{Lanes, Nexts};
use crate::{
    Reply,
    moment::Moment,
    next::{News, Next},
};

impl Lanes {
    /// The latest committed state of a server, without pending writes.
    pub fn confirmed(&self, uid: &Uid) -> Option<&Arc<Server>> {
        match self.lanes.get(uid) {
            Some(lane) => lane.base.as_ref(),
            None => self.index.get(uid),
        }
    }

    /// News from the watch. Also returns the server as it counts.
    pub fn see(&mut self, server: Arc<Server>, at: Moment) -> (Arc<Server>, Nexts<'_>) {
        let old = self.confirmed(&server.meta.uid).cloned();
        let server = without_ended_keys(server, old.as_deref());
        self.take_in(server.clone(), old, at);
        (server, self.next.drain(..))
    }

    fn take_in(&mut self, server: Arc<Server>, old: Option<Arc<Server>>, at: Moment) {
        let uid = server.meta.uid.clone();
        let old_version = old.as_ref().map(|old| old.meta.version);
        if self.deleted.contains(&uid) || old_version > Some(server.meta.version) {
            return;
        }
        self.note_change(old, &server, at);
        let is_newer = old_version < Some(server.meta.version);
        let Some(lane) = self.lanes.get_mut(&uid) else { return self.show(server) };
        if !server.is(State::Allocated) {
            self.reopened.insert(uid.clone(), server.meta.version);
            lane.abandoned = None;
        }
        lane.base = Some(server);
        // While a write is in flight, its outcome decides what the queue stands on.
        if is_newer && !lane.is_writing() {
            self.project_soon(&uid, at);
            self.end_hold(&uid);
        }
    }

    /// A server's committed state has changed.
    pub(super) fn note_change(&mut self, old: Option<Arc<Server>>, new: &Arc<Server>, at: Moment) {
        if let Some(old) =
            old.as_ref().filter(|old| self.config.rests && old.meta.version < new.meta.version)
        {
            self.rests.see(old, new, at.instant());
        }
        let known = old.as_deref().map_or(&[][..], Server::released_keys);
        if known != new.released_keys() {
            let added = new.released_keys().iter().filter(|key| !known.contains(key));
            self.next.extend(added.map(|key| Next::News(News::Released(*key, new.clone()))));
        }
        if self.has_acknowledgements {
            self.next.push(Next::News(News::Changed(new.meta.uid.clone(), old)));
        }
    }

    /// Takes in the reply to a read of this server.
    pub fn learn_from(&mut self, uid: &Uid, reply: Reply, at: Moment) -> Nexts<'_> {
        self.take_in_read(uid, reply, at);
        self.next.drain(..)
    }

    /// The watch may have overtaken it, even with the server's deletion.
    pub(super) fn take_in_read(&mut self, uid: &Uid, reply: Reply, at: Moment) {
        let Reply::Read(read) = reply else { return };
        let Some(server) = read.filter(|server| server.meta.uid == *uid) else {
            return self.note_deleted(uid);
        };
        let known = self.confirmed(uid).cloned();
        if known.as_ref().is_some_and(|known| known.meta.version < server.meta.version) {
            let server = without_ended_keys(server, known.as_deref());
            self.next.push(Next::News(News::Foreseen(server.clone())));
            self.take_in(server, known, at);
        }
    }

    /// The watch says that a server is gone.
    pub fn forget(&mut self, uid: &Uid) -> Nexts<'_> {
        self.remove(uid);
        self.deleted.remove(uid);
        self.next.drain(..)
    }

    /// A call found a server gone. The watch may still have older news of it to come.
    pub(super) fn note_deleted(&mut self, uid: &Uid) {
        if self.confirmed(uid).is_some() {
            self.remove(uid);
            self.deleted.insert(uid.clone());
        }
    }

    fn remove(&mut self, uid: &Uid) {
        self.index.remove(uid);
        self.next.extend(
            self.has_acknowledgements.then(|| Next::News(News::Changed(uid.clone(), None))),
        );
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        lane.base = None;
        if let Some(batch) = lane.batch_mut() {
            batch.is_orphaned = true;
        }
        self.next.extend(lane.queue.drain(..).map(|queued| Next::Pick(queued.ticket)));
        self.end_hold(uid);
    }

    /// Puts a server's latest look in the index.
    pub(super) fn show(&mut self, server: Arc<Server>) {
        self.next.push(Next::Offer(server.meta.uid.clone()));
        self.index.insert(server);
    }
}

/// A key ends when its match does, or when its players have left. The stored ledger has it until
/// muster's next write, and meanwhile the server can be allocated by others, or the player come back.
/// So such keys are left out of the cache, and stay out. `known` is the server's state in the cache.
fn without_ended_keys(mut server: Arc<Server>, known: Option<&Server>) -> Arc<Server> {
    let Some(stored) = server.ledger.as_ref().filter(|ledger| !ledger.grants.is_empty()) else {
        return server;
    };
    let is_unwritten = |known: &&Server| {
        known.meta.version <= server.meta.version
            && known.receipts.writes() == server.receipts.writes()
    };
    let mut grants = match known.filter(is_unwritten).map(|known| &known.ledger) {
        _ if !server.is(State::Allocated) => &[][..],
        Some(known) => known.as_ref().map_or(&[][..], |known| &known.grants),
        None => &stored.grants,
    };
    let remaining;
    if !server.status.lists.is_empty() && !grants.is_empty() {
        let has_left = server.has_left();
        if grants.iter().any(&has_left) {
            remaining = Vec::from_iter(grants.iter().filter(|grant| !has_left(grant)).cloned());
            grants = &remaining;
        }
    }
    if grants.len() < stored.grants.len() {
        let grants = grants.to_vec();
        if let Some(ledger) = &mut Arc::make_mut(&mut server).ledger {
            Arc::make_mut(ledger).grants = grants;
        }
    }
    server
}
