//! Finds out whether another attempt's write gave a key its server.
//!
//! The server is read until its version moves. If the write stays away, it is fenced off: a write
//! that changes only a receipt moves the version, after which the other can never land.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{KeyHash, Server, Uid, WriteReceipt};

use super::{
    Desk, Owner,
    keys::{CROWDED, live_keys},
};
use crate::{
    Call, CallId, FENCE, Intent, Refusal, Reply,
    lane::Pending,
    limits::{FENCE_AFTER, FENCE_LIMIT, READ_LIMIT, RELEASE_GRACE},
    ticket::Ticket,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) enum Inquiry {
    /// The ticket found no server, which may be because its key is getting the last one.
    FindingRecord(Ticket),
    Settling(Settlement),
    /// The cache says that a server holds its key, which another replica may have released since.
    Confirming(Ticket, Uid, CallId, Instant),
    /// A release, whose grant the watch may not have shown yet.
    Awaiting(Ticket, Instant),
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

    /// Answers a ticket whose key the cache shows on `server`, once a read has had time to differ.
    pub(super) fn confirm_replay(&mut self, mut ticket: Ticket, server: Arc<Server>) {
        let Some(key) = ticket.key.as_mut().filter(|key| !key.has_checked) else {
            return self.replay(ticket, server);
        };
        key.has_checked = true;
        let (hash, until) = (key.receipt.hash, self.now.instant + READ_LIMIT);
        let read = self.call(Owner::Key(hash), Call::Read(server.meta.full_name()));
        self.timers.set(until, Owner::Key(hash));
        let uid = server.meta.uid.clone();
        self.keys.inquiries.insert(hash, Inquiry::Confirming(ticket, uid, read, until));
    }

    pub(super) fn await_key(&mut self, mut ticket: Ticket) {
        let Some(key) = &mut ticket.key else { return };
        key.has_checked = true;
        let (hash, until) = (key.receipt.hash, self.now.instant + RELEASE_GRACE);
        self.timers.set(until, Owner::Key(hash));
        self.keys.inquiries.insert(hash, Inquiry::Awaiting(ticket, until));
    }

    pub(super) fn stop_awaiting(&mut self, hash: KeyHash) {
        if matches!(self.keys.inquiries.get(&hash), Some(Inquiry::Awaiting(..)))
            && let Some(Inquiry::Awaiting(ticket, _)) = self.keys.inquiries.remove(&hash)
        {
            self.unplaced.push_back(ticket);
        }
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
            (Some(Inquiry::Confirming(ticket, uid, ..)), reply) => {
                self.learn_from(&uid, reply);
                self.unplaced.push_back(ticket);
            }
            (Some(Inquiry::Awaiting(ticket, _)), _) => self.unplaced.push_back(ticket),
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

    pub(super) fn key_alarm(&mut self, hash: KeyHash) {
        let now = self.now.instant;
        let due = |inquiry: &Inquiry| match inquiry {
            Inquiry::FindingRecord(_) => None,
            Inquiry::Settling(settling) => {
                Some(settling.pending.due(settling.started + FENCE_LIMIT))
            }
            Inquiry::Confirming(.., until) | Inquiry::Awaiting(_, until) => Some(*until),
        };
        if self.keys.inquiries.get(&hash).and_then(due).is_none_or(|due| due > now) {
            return;
        }
        match self.keys.inquiries.remove(&hash) {
            Some(Inquiry::Settling(settlement)) => self.settlement_alarm(settlement),
            Some(Inquiry::Confirming(ticket, _, read, _)) => {
                self.calls.remove(&read);
                self.unplaced.push_back(ticket);
            }
            Some(Inquiry::Awaiting(ticket, _)) => self.unplaced.push_back(ticket),
            Some(Inquiry::FindingRecord(_)) | None => {}
        }
    }

    fn settlement_alarm(&mut self, settlement: Settlement) {
        let now = self.now.instant;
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
