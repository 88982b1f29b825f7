//! What a ticket finds out about its key before it is answered. One such inquiry runs at a time for
//! each key.

use std::{sync::Arc, time::Instant};

use muster_model::{KeyHash, Server, Uid};

use super::{Desk, Owner, fence::Fencing};
use crate::{
    Call, CallId, Refusal, Reply,
    limits::{READ_LIMIT, RELEASE_GRACE},
    ticket::Ticket,
};

pub(super) enum Inquiry {
    /// The ticket found no server, which may be because its key is getting the last one.
    FindingRecord(Ticket),
    Fencing(Fencing),
    /// The cache says that a server holds its key, which another replica may have released since.
    Confirming {
        ticket: Ticket,
        server: Uid,
        read: CallId,
        until: Instant,
    },
    /// A release, whose grant the watch may not have shown yet.
    Awaiting {
        ticket: Ticket,
        until: Instant,
    },
}

impl Desk {
    /// A ticket has found no server, and will not wait for one.
    pub(super) fn miss(&mut self, ticket: Ticket) {
        let Some(hash) = ticket.key_hash().filter(|_| self.config.claims) else {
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
        let server = server.meta.uid.clone();
        self.keys.inquiries.insert(hash, Inquiry::Confirming { ticket, server, read, until });
    }

    pub(super) fn await_key(&mut self, mut ticket: Ticket) {
        let Some(key) = &mut ticket.key else { return };
        key.has_checked = true;
        let (hash, until) = (key.receipt.hash, self.now.instant + RELEASE_GRACE);
        self.timers.set(until, Owner::Key(hash));
        self.keys.inquiries.insert(hash, Inquiry::Awaiting { ticket, until });
    }

    pub(super) fn stop_awaiting(&mut self, hash: KeyHash) {
        if matches!(self.keys.inquiries.get(&hash), Some(Inquiry::Awaiting { .. }))
            && let Some(Inquiry::Awaiting { ticket, .. }) = self.keys.inquiries.remove(&hash)
        {
            self.unplaced.push_back(ticket);
        }
    }

    pub(super) fn key_reply(&mut self, hash: KeyHash, reply: Reply) {
        match (self.keys.inquiries.remove(&hash), reply) {
            (Some(Inquiry::FindingRecord(ticket)), Reply::Record(Some(intent)))
                if ticket.key.as_ref().is_some_and(|key| key.settled.as_ref() != Some(&intent)) =>
            {
                self.settle_key(ticket, intent);
            }
            (Some(Inquiry::FindingRecord(ticket)), _) => self.refuse(ticket, Refusal::NoServer),
            (Some(Inquiry::Fencing(fencing)), reply) => self.fencing_reply(fencing, reply),
            (Some(Inquiry::Confirming { ticket, server, .. }), reply) => {
                self.learn_from(&server, reply);
                self.unplaced.push_back(ticket);
            }
            (Some(Inquiry::Awaiting { ticket, .. }), _) => self.unplaced.push_back(ticket),
            (None, _) => {}
        }
    }

    pub(super) fn key_alarm(&mut self, hash: KeyHash) {
        let now = self.now.instant;
        let due = |inquiry: &Inquiry| match inquiry {
            Inquiry::FindingRecord(_) => None,
            Inquiry::Fencing(fencing) => Some(fencing.due()),
            Inquiry::Confirming { until, .. } | Inquiry::Awaiting { until, .. } => Some(*until),
        };
        if self.keys.inquiries.get(&hash).and_then(due).is_none_or(|due| due > now) {
            return;
        }
        match self.keys.inquiries.remove(&hash) {
            Some(Inquiry::Fencing(fencing)) => self.fencing_alarm(fencing),
            Some(Inquiry::Confirming { ticket, read, .. }) => {
                self.calls.remove(&read);
                self.unplaced.push_back(ticket);
            }
            Some(Inquiry::Awaiting { ticket, .. }) => self.unplaced.push_back(ticket),
            Some(Inquiry::FindingRecord(_)) | None => {}
        }
    }
}
