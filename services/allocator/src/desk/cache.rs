//! What the desk believes about the cluster. News never moves it backwards.

use std::sync::Arc;

use muster_model::{KeyReceipt, Server, State, Uid};

use super::Desk;

impl Desk {
    /// The latest committed state of a server, without pending writes.
    pub(super) fn confirmed(&self, uid: &Uid) -> Option<&Arc<Server>> {
        match self.lanes.get(uid) {
            Some(lane) => lane.base.as_ref(),
            None => self.index.get(uid),
        }
    }

    /// News from the watch.
    pub fn see(&mut self, server: Arc<Server>) {
        let uid = server.meta.uid.clone();
        let old = self.confirmed(&uid).cloned();
        let version = old.as_ref().map(|old| old.meta.version);
        if self.buried.contains(&uid) || version > Some(server.meta.version) {
            return;
        }
        if let Some(old) = &old {
            self.rivals.notice(old, &server, self.now);
        }
        self.rekey(&uid, old.as_deref(), Some(&server));
        let Some(lane) = self.lanes.get_mut(&uid) else { return self.show(server) };
        if version < Some(server.meta.version) {
            self.unplaced.extend(lane.release());
        }
        lane.base = Some(server);
        self.project(&uid);
    }

    /// News from a call, which the watch may have overtaken, even with the server's deletion.
    pub(super) fn refresh(&mut self, server: Arc<Server>) {
        let known = self.confirmed(&server.meta.uid);
        if known.is_some_and(|known| known.meta.version < server.meta.version) {
            self.see(server);
        }
    }

    /// The watch says that a server is gone, and will say no more of it.
    pub fn forget(&mut self, uid: &Uid) {
        self.remove(uid);
        self.buried.remove(uid);
    }

    /// A call found a server gone. The watch may still have older news of it to come.
    pub(super) fn bury(&mut self, uid: &Uid) {
        if self.confirmed(uid).is_some() {
            self.remove(uid);
            self.buried.insert(uid.clone());
        }
    }

    fn remove(&mut self, uid: &Uid) {
        let old = self.confirmed(uid).cloned();
        self.rekey(uid, old.as_deref(), None);
        self.index.remove(uid);
        if let Some(lane) = self.lanes.get_mut(uid) {
            lane.base = None;
            self.unplaced.extend(lane.release());
            self.unplaced.extend(lane.queue.drain(..).map(|queued| queued.ticket));
        }
    }

    fn rekey(&mut self, uid: &Uid, old: Option<&Server>, new: Option<&Server>) {
        fn live_keys(server: Option<&Server>) -> &[KeyReceipt] {
            server.filter(|server| server.is(State::Allocated)).map_or(&[], |s| s.receipts.keys())
        }
        let (old, new) = (live_keys(old), live_keys(new));
        if old == new {
            return;
        }
        for key in old {
            if self.keys.get(&key.hash) == Some(uid) {
                self.keys.remove(&key.hash);
            }
        }
        self.keys.extend(new.iter().map(|key| (key.hash, uid.clone())));
    }
}
