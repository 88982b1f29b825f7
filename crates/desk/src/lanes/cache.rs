//! What the desk believes about the cluster. News never moves it backwards.

use std::sync::Arc;

use muster_model::{Server, State, Uid};

use super::Lanes;
use crate::{
    Reply,
    work::{News, Work},
};

impl Lanes {
    /// The latest committed state of a server, without pending writes.
    pub fn confirmed(&self, uid: &Uid) -> Option<&Arc<Server>> {
        match self.lanes.get(uid) {
            Some(lane) => lane.base.as_ref(),
            None => self.index.get(uid),
        }
    }

    /// News from the watch. Returns the server as it counts.
    pub fn see(&mut self, server: Arc<Server>, work: &mut Work) -> Arc<Server> {
        let old = self.confirmed(&server.meta.uid).cloned();
        let server = without_ended_keys(server, old.as_deref());
        self.take_in(server.clone(), old, work);
        server
    }

    fn take_in(&mut self, server: Arc<Server>, old: Option<Arc<Server>>, work: &mut Work) {
        let uid = server.meta.uid.clone();
        let old_version = old.as_ref().map(|old| old.meta.version);
        if self.deleted.contains(&uid) || old_version > Some(server.meta.version) {
            return;
        }
        if let Some(old) = &old {
            self.replicas.notice(old, &server, work.now.instant);
            self.note_change(old, &server, work);
        }
        note_released(old.as_deref(), &server, work);
        self.note_acknowledgement(old.as_deref(), &server, work);
        work.note_change(&uid);
        let is_newer = old_version < Some(server.meta.version);
        let Some(lane) = self.lanes.get_mut(&uid) else { return self.show(server, work) };
        if !server.is(State::Allocated) {
            self.reopened.insert(uid.clone(), server.meta.version);
            lane.abandoned = None;
        }
        lane.base = Some(server);
        // While a write is in flight, its outcome decides what the queue stands on.
        if is_newer && lane.batch_mut().is_none() {
            self.project_soon(&uid, work);
            self.end_hold(&uid, work);
        }
    }

    pub(super) fn note_change(&mut self, old: &Server, new: &Server, work: &mut Work) {
        if work.config.rests && old.meta.version < new.meta.version {
            self.rests.see(old, new, work.now.instant);
        }
    }

    /// News from a call, which the watch may have overtaken, even with the server's deletion.
    pub(super) fn refresh(&mut self, server: Arc<Server>, work: &mut Work) {
        let known = self.confirmed(&server.meta.uid).cloned();
        if known.as_ref().is_some_and(|known| known.meta.version < server.meta.version) {
            let server = without_ended_keys(server, known.as_deref());
            work.news.push_back(News::Foreseen(server.clone()));
            self.take_in(server, known, work);
        }
    }

    /// Takes in the reply to a read of this server.
    pub fn learn_from(&mut self, uid: &Uid, reply: Reply, work: &mut Work) {
        match reply {
            Reply::Read(Some(server)) if server.meta.uid == *uid => self.refresh(server, work),
            Reply::Read(_) => self.note_deleted(uid, work),
            _ => {}
        }
    }

    /// The watch says that a server is gone.
    pub fn forget(&mut self, uid: &Uid, work: &mut Work) {
        self.remove(uid, work);
        self.deleted.remove(uid);
    }

    /// A call found a server gone. The watch may still have older news of it to come.
    pub(super) fn note_deleted(&mut self, uid: &Uid, work: &mut Work) {
        if self.confirmed(uid).is_some() {
            self.remove(uid, work);
            self.deleted.insert(uid.clone());
        }
    }

    fn remove(&mut self, uid: &Uid, work: &mut Work) {
        self.index.remove(uid);
        work.note_change(uid);
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        lane.base = None;
        if let Some(batch) = lane.batch_mut() {
            batch.is_orphaned = true;
        }
        work.unplaced.extend(lane.queue.drain(..).map(|queued| queued.ticket));
        self.end_hold(uid, work);
    }

    /// Puts a server's latest look in the index.
    pub(super) fn show(&mut self, server: Arc<Server>, work: &mut Work) {
        work.changed.insert(server.meta.uid.clone());
        self.index.insert(server);
    }
}

pub(super) fn note_released(old: Option<&Server>, new: &Arc<Server>, work: &mut Work) {
    let known = old.map_or(&[][..], Server::released_keys);
    if known != new.released_keys() {
        let added = new.released_keys().iter().filter(|key| !known.contains(key));
        work.news.extend(added.map(|key| News::Released(*key, new.clone())));
    }
}

/// A game that calls Ready again keeps its ledger, and may then be allocated by itself or by
/// Agones. So the keys of a match that has ended are left out of the cache, and stay out until
/// a write of muster's says otherwise. `known` is the server's state in the cache.
fn without_ended_keys(mut server: Arc<Server>, known: Option<&Server>) -> Arc<Server> {
    let has_keys = |server: &Server| server.ledger.as_ref().is_some_and(|l| !l.grants.is_empty());
    let had_ended = |known: &Server| {
        known.meta.version <= server.meta.version
            && !has_keys(known)
            && known.receipts.writes() == server.receipts.writes()
    };
    if has_keys(&server)
        && (!server.is(State::Allocated) || known.is_some_and(had_ended))
        && let Some(ledger) = &mut Arc::make_mut(&mut server).ledger
    {
        Arc::make_mut(ledger).grants = Vec::new();
    }
    server
}
