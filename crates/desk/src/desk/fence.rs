//! Finds out whether another attempt's write gave a key its server.
//!
//! The server is read until its version moves. If the write stays away, it is fenced off: a write
//! that changes only a receipt moves the version, after which the other can never land.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{Server, WriteReceipt};

use super::{
    Desk, Owner,
    inquiry::Inquiry,
    keys::{CROWDED, live_keys, without_ended_keys},
};
use crate::{
    Call, FENCE, Intent, Refusal, Reply,
    lane::Pending,
    limits::{FENCE_AFTER, FENCE_LIMIT},
    ticket::Ticket,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Fencing {
    ticket: Ticket,
    intent: Intent,
    started: Instant,
    /// The server as it was when a fence was last sent.
    fenced: Option<Arc<Server>>,
    pending: Pending,
}

impl Fencing {
    pub fn due(&self) -> Instant {
        self.pending.due(self.started + FENCE_LIMIT)
    }
}

impl Desk {
    pub(super) fn settle_key(&mut self, ticket: Ticket, intent: Intent) {
        let started = self.now.instant;
        let read = Call::Read(intent.server.clone());
        let pending = Pending::Pause { until: started };
        self.inquire(Fencing { ticket, intent, started, fenced: None, pending }, Some(read));
    }

    /// Makes the call, or with none, pauses before the next read.
    fn inquire(&mut self, mut fencing: Fencing, call: Option<Call>) {
        let Some(hash) = fencing.ticket.key_hash() else { return };
        let now = self.now.instant;
        fencing.pending = match call {
            Some(call) => Pending::Reply(self.call(Owner::Key(hash), call)),
            None => {
                Pending::Pause { until: now + ((now - fencing.started) / 2).max(SHORTEST_PAUSE) }
            }
        };
        self.timers.set(fencing.due(), Owner::Key(hash));
        self.keys.inquiries.insert(hash, Inquiry::Fencing(fencing));
    }

    pub(super) fn fencing_reply(&mut self, mut fencing: Fencing, reply: Reply) {
        let version = fencing.intent.version;
        match reply {
            Reply::Read(Some(server)) if server.meta.version == version => {
                let is_overdue = self.now.instant - fencing.started > FENCE_AFTER;
                let fence = is_overdue.then(|| {
                    let mut after = Server::clone(&server);
                    after.receipts.add_write(WriteReceipt { replica: FENCE, sequence: version.0 });
                    Call::Write { before: server.clone(), after: Arc::new(after) }
                });
                fencing.fenced = Some(server);
                self.inquire(fencing, fence);
            }
            Reply::Read(server) => self.settled(fencing, server),
            Reply::Written(Ok(_)) => {
                let server = fencing.fenced.take();
                self.settled(fencing, server);
            }
            _ => self.inquire(fencing, None),
        }
    }

    /// The other write has landed on `server`, or never will.
    fn settled(
        &mut self,
        Fencing { mut ticket, intent, .. }: Fencing,
        server: Option<Arc<Server>>,
    ) {
        let Some(key) = &mut ticket.key else { return };
        let server = server.map(|server| {
            let known = self.confirmed(&server.meta.uid).map(|known| &**known);
            without_ended_keys(server, known)
        });
        let holds_key = |server: &Arc<Server>| {
            live_keys(Some(server)).iter().any(|k| k.hash == key.receipt.hash)
        };
        if let Some(server) = server.clone().filter(holds_key) {
            return self.found_key(ticket, server);
        }
        if let Some(server) = &server {
            self.note_released(None, server);
        }
        self.keys.doubts.remove(&key.receipt.hash);
        key.settled = Some(intent);
        if key.deadline <= self.now.instant {
            return self.refuse(ticket, CROWDED);
        }
        ticket.start_afresh(self.now.instant);
        self.unplaced.push_back(ticket);
    }

    fn found_key(&mut self, ticket: Ticket, server: Arc<Server>) {
        if ticket.allocates() {
            return self.replay(ticket, server);
        }
        self.refresh(server);
        if self.holder_of_key(&ticket).is_some() {
            return self.unplaced.push_back(ticket);
        }
        let why = "this allocator has not seen the key's server yet; try again";
        self.refuse(ticket, Refusal::Unavailable(why.into()));
    }

    pub(super) fn fencing_alarm(&mut self, fencing: Fencing) {
        let now = self.now.instant;
        if now < fencing.started + FENCE_LIMIT {
            let read = Call::Read(fencing.intent.server.clone());
            return self.inquire(fencing, Some(read));
        }
        if let Pending::Reply(call) = fencing.pending {
            self.calls.remove(&call);
        }
        let why = "an earlier attempt with this Idempotency-Key cannot be confirmed yet";
        self.refuse(fencing.ticket, Refusal::InDoubt(why.into()));
    }
}
