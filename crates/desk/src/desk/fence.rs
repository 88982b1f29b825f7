//! Finds out whether another attempt's write gave a key its server.
//!
//! The server is read until its version moves. If the write stays away, it is fenced off: a write
//! that changes only a receipt moves the version, after which the other can never land.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{KeyHash, Server, WriteReceipt};

use super::{
    Desk, Owner,
    keys::{CROWDED, live_keys},
};
use crate::{
    Call, FENCE, Intent, Refusal, Reply,
    lane::Pending,
    limits::{FENCE_AFTER, FENCE_LIMIT},
    ticket::Ticket,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) enum Inquiry {
    /// The ticket found no server, which may be because its key is getting the last one.
    FindingRecord(Ticket),
    Settling(Settlement),
}

pub(super) struct Settlement {
    ticket: Ticket,
    intent: Intent,
    started: Instant,
    /// The server as it was when a fence was last sent.
    fenced: Option<Arc<Server>>,
    pending: Pending,
}

impl Desk {
    /// A ticket has found no server, and will not wait for one.
    pub(super) fn miss(&mut self, ticket: Ticket) {
        let Some(hash) = hash_of(&ticket).filter(|_| self.config.claims) else {
            return self.refuse(ticket, Refusal::NoServer);
        };
        self.call(Owner::Key(hash), Call::FindRecord(hash));
        self.keys.inquiries.insert(hash, Inquiry::FindingRecord(ticket));
    }

    pub(super) fn settle_key(&mut self, ticket: Ticket, intent: Intent) {
        let started = self.now.instant;
        let read = Call::Read(intent.server.clone());
        let pending = Pending::Pause { until: started };
        self.inquire(Settlement { ticket, intent, started, fenced: None, pending }, Some(read));
    }

    /// Makes the call, or with none, pauses before the next read.
    fn inquire(&mut self, mut settlement: Settlement, call: Option<Call>) {
        let Some(hash) = hash_of(&settlement.ticket) else { return };
        let (now, ends) = (self.now.instant, settlement.started + FENCE_LIMIT);
        settlement.pending = match call {
            Some(call) => Pending::Reply(self.call(Owner::Key(hash), call)),
            None => {
                Pending::Pause { until: now + ((now - settlement.started) / 2).max(SHORTEST_PAUSE) }
            }
        };
        self.timers.set(settlement.pending.due(ends), Owner::Key(hash));
        self.keys.inquiries.insert(hash, Inquiry::Settling(settlement));
    }

    pub(super) fn key_reply(&mut self, hash: KeyHash, reply: Reply) {
        match (self.keys.inquiries.remove(&hash), reply) {
            (Some(Inquiry::FindingRecord(ticket)), Reply::Record(Some(intent)))
                if ticket.key.as_ref().is_some_and(|key| key.settled.as_ref() != Some(&intent)) =>
            {
                self.settle_key(ticket, intent);
            }
            (Some(Inquiry::FindingRecord(ticket)), _) => self.refuse(ticket, Refusal::NoServer),
            (Some(Inquiry::Settling(settlement)), reply) => {
                self.settlement_reply(settlement, reply)
            }
            (None, _) => {}
        }
    }

    fn settlement_reply(&mut self, mut settlement: Settlement, reply: Reply) {
        let version = settlement.intent.version;
        match reply {
            Reply::Read(Some(server)) if server.meta.version == version => {
                let is_overdue = self.now.instant - settlement.started > FENCE_AFTER;
                let fence = is_overdue.then(|| {
                    let mut after = Server::clone(&server);
                    after.receipts.add_write(WriteReceipt { replica: FENCE, sequence: version.0 });
                    Call::Write { before: server.clone(), after: Arc::new(after) }
                });
                settlement.fenced = Some(server);
                self.inquire(settlement, fence);
            }
            Reply::Read(server) => self.settled(settlement, server),
            Reply::Written(Ok(_)) => {
                let server = settlement.fenced.take();
                self.settled(settlement, server);
            }
            _ => self.inquire(settlement, None),
        }
    }

    /// The other write has landed on `server`, or never will.
    fn settled(
        &mut self,
        Settlement { mut ticket, intent, .. }: Settlement,
        server: Option<Arc<Server>>,
    ) {
        let Some(key) = &mut ticket.key else { return };
        let holds_key = |server: &Arc<Server>| {
            live_keys(Some(server)).iter().any(|k| k.hash == key.receipt.hash)
        };
        if let Some(server) = server.filter(holds_key) {
            return self.replay(ticket, server);
        }
        self.keys.doubts.remove(&key.receipt.hash);
        key.settled = Some(intent);
        if key.deadline <= self.now.instant {
            return self.refuse(ticket, CROWDED);
        }
        ticket.start_afresh(self.now.instant);
        self.unplaced.push_back(ticket);
    }

    pub(super) fn key_alarm(&mut self, hash: KeyHash) {
        let now = self.now.instant;
        let is_due = |inquiry: &Inquiry| matches!(inquiry, Inquiry::Settling(s) if s.pending.due(s.started + FENCE_LIMIT) <= now);
        if !self.keys.inquiries.get(&hash).is_some_and(is_due) {
            return;
        }
        let Some(Inquiry::Settling(settlement)) = self.keys.inquiries.remove(&hash) else { return };
        if now < settlement.started + FENCE_LIMIT {
            let read = Call::Read(settlement.intent.server.clone());
            return self.inquire(settlement, Some(read));
        }
        if let Pending::Reply(call) = settlement.pending {
            self.calls.remove(&call);
        }
        let why = "an earlier attempt with this Idempotency-Key cannot be confirmed yet";
        self.refuse(settlement.ticket, Refusal::InDoubt(why.into()));
    }
}

fn hash_of(ticket: &Ticket) -> Option<KeyHash> {
    ticket.key.as_ref().map(|key| key.receipt.hash)
}
