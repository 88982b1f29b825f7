//! What a key's state means for its ticket: to go on, to pause, or to be answered.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    time::Instant,
};

use muster_model::{Format, KeyHash, Server, Uid, Version};

use super::{KeyState, Keys, entry::Paused};
use crate::{
    Answer, Effect, Grant, Io, IoId, Refusal, Release,
    lanes::Lanes,
    limits::{READ_LIMIT, RELEASE_GRACE},
    moment::Moment,
    next::{News, Next},
    ticket::{GrantId, KeyStage, Purpose, Ticket},
};

const CROWDED: &str = "another call with this Idempotency-Key is in progress";
const WATCH_BEHIND: &str = "this allocator's watch is too far behind to confirm an Idempotency-Key";
const DISPUTED: &str =
    "this Idempotency-Key was granted twice, and it is not known which came first";

impl Keys {
    /// Whether the ticket has no key, or one that needs a server.
    pub fn is_free(&self, ticket: &Ticket, now: Instant) -> bool {
        ticket.key_hash().is_none_or(|key| {
            let state = self.state(&ticket.request().namespace, key, now);
            matches!(state, KeyState::Free) && self.released(key).is_none()
        })
    }

    /// Gives the ticket back if it needs a server.
    pub fn check(
        &mut self,
        ticket: Ticket,
        lanes: &Lanes,
        at: Moment,
    ) -> ControlFlow<Option<Next>, Ticket> {
        let Some(key) = ticket.key_hash() else { return Continue(ticket) };
        Break(match self.state(&ticket.request().namespace, key, at.instant()) {
            _ if self.released(key).is_some() => Some(Next::refuse(ticket, Refusal::Released)),
            KeyState::Free => return Continue(ticket),
            KeyState::Unconfirmable => {
                Some(Next::refuse(ticket, Refusal::Unavailable(WATCH_BEHIND.into())))
            }
            KeyState::Unsettled => self.await_news(key, ticket, WATCH_BEHIND, at),
            KeyState::Held(grant) => self.tell_of(ticket, &grant, lanes, at),
            KeyState::Disputed => self.await_news(key, ticket, DISPUTED, at),
        })
    }

    /// Gives a release back, with the server that it is to be taken from, if there is one.
    pub fn check_release(
        &mut self,
        mut ticket: Ticket,
        lanes: &Lanes,
        at: Moment,
    ) -> ControlFlow<Option<Next>, (Uid, Ticket)> {
        let refuse = |ticket, refusal| Break(Some(Next::refuse(ticket, refusal)));
        let Some(key) = ticket.key() else { return refuse(ticket, Refusal::NoServer) };
        let state = self.state(&ticket.request().namespace, key.hash, at.instant());
        let holder = self.holder_of(key.hash, lanes);
        if let Some(released) = self.released(key.hash).filter(|_| holder.is_none()) {
            let repeat = |(server, state)| Release::Repeated { server, state };
            let repeat = Answer::Released(released.server.map_or(Release::Cancelled, repeat));
            match released.receipt == key {
                true => Break(Some(Next::answer(ticket, repeat))),
                false => refuse(ticket, Refusal::key_reused()),
            }
        } else if matches!(state, KeyState::Unsettled | KeyState::Unconfirmable) {
            Break(self.await_news(key.hash, ticket, WATCH_BEHIND, at))
        } else if let Some(server) = holder {
            match server.grant_of(key.hash).filter(|grant| grant.key == key) {
                None => refuse(ticket, Refusal::key_reused()),
                Some(grant) if grant.format == Format::KeyOnly => {
                    refuse(ticket, Refusal::Unrecorded)
                }
                Some(_) => Continue((server.meta.uid.clone(), ticket)),
            }
        } else if let KeyStage::GaveWatchTime = ticket.enter(KeyStage::GaveWatchTime) {
            refuse(ticket, Refusal::NoServer)
        } else {
            self.pause(
                key.hash,
                Paused { ticket, until: at.instant() + RELEASE_GRACE, read: None },
            );
            Break(None)
        }
    }

    /// Gives back a ticket that is about to wait, unless its own release is next in line.
    pub fn unless_release_waits(
        &mut self,
        ticket: Ticket,
        now: Instant,
    ) -> ControlFlow<Next, Ticket> {
        let Some(key) = ticket.key().filter(|key| self.has_release_in_line(*key)) else {
            return Continue(ticket);
        };
        self.release(key, None, now);
        Break(Next::refuse(ticket, Refusal::Released))
    }

    /// A release is answered at once, and a grant when the watch shows it to be its key's first.
    pub fn committed(
        &mut self,
        mut ticket: Ticket,
        answer: Answer,
        between: Option<(Version, Version)>,
        now: Instant,
    ) -> Next {
        let Some(key) = ticket.key_hash() else { return Next::answer(ticket, answer) };
        if let Answer::Released(Release::Done { server, .. }) = &answer {
            self.give_up_others(key, &server.meta.uid, now);
        }
        let Answer::Granted(grant) = answer else { return Next::answer(ticket, answer) };
        let Some(id) = grant.server.grant_of(key).map(|one| GrantId::of(&grant.server, one)) else {
            return Next::answer(ticket, Answer::Granted(grant));
        };
        if let Some(between) = between {
            self.commit(&ticket.request().namespace, id.clone(), between, now);
        }
        ticket.enter(KeyStage::Written(id, grant));
        Next::Pick(ticket)
    }

    /// A grant that the ticket did not write is read first, since another replica may have released it.
    fn tell_of(
        &mut self,
        mut ticket: Ticket,
        id: &GrantId,
        lanes: &Lanes,
        at: Moment,
    ) -> Option<Next> {
        let stage = match ticket.enter(KeyStage::ReadBack) {
            KeyStage::Written(own, grant) if own == *id => return Some(Next::grant(ticket, grant)),
            KeyStage::Written(..) => KeyStage::ReadBack,
            stage => stage,
        };
        let Some(server) = lanes.confirmed(&id.server).filter(|server| id.is_on(server)) else {
            ticket.enter(stage);
            return self.await_news(id.key, ticket, WATCH_BEHIND, at);
        };
        if server.grant_of(id.key).map(|grant| grant.key) != ticket.key() {
            return Some(Next::refuse(ticket, Refusal::key_reused()));
        } else if let KeyStage::ReadBack = stage {
            return Some(Next::grant(ticket, Grant::of(server.clone())));
        }
        self.last_read += 1;
        let read = self.last_read;
        self.reads.insert(read, (id.key, id.server.clone()));
        self.pause(id.key, Paused { ticket, until: at.instant() + READ_LIMIT, read: Some(read) });
        Some(Next::Effect(Effect::Io(IoId::OfKey(read), Io::Read(server.meta.full_name()))))
    }

    fn await_news(
        &mut self,
        key: KeyHash,
        mut ticket: Ticket,
        why: &str,
        at: Moment,
    ) -> Option<Next> {
        let until = ticket.watch_has_until(at.instant());
        if at.instant() < until && !at.has_left(&ticket) {
            self.pause(key, Paused { ticket, until, read: None });
            return None;
        }
        let may_be_granted = ticket.has_written() || self.grants(key).next().is_some();
        let refusal = if may_be_granted && ticket.allocates() {
            Refusal::InDoubt
        } else {
            Refusal::Unavailable
        };
        Some(Next::refuse(ticket, refusal(why.into())))
    }

    pub fn changed(&mut self, key: KeyHash, now: Instant) -> Vec<Next> {
        if !self.entries.contains_key(&key) {
            return Vec::new();
        }
        let woken = self.asking(key).map(|id| Next::News(News::Wake(id)));
        let resumed = self.resume(key, |paused| paused.read.is_none()).map(Next::Pick);
        woken.into_iter().chain(resumed).chain(self.take_back_duplicates(key, now)).collect()
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.alarms.first()
    }

    pub fn tick(&mut self, now: Instant) -> Vec<Next> {
        let mut next = Vec::new();
        while let Some(key) = self.alarms.take_due(now) {
            next.extend(self.resume(key, |paused| paused.until <= now).map(Next::Pick));
            next.extend(self.take_back_duplicates(key, now));
        }
        next
    }

    fn take_back_duplicates(&mut self, key: KeyHash, now: Instant) -> Vec<Next> {
        if self.is_dry_run {
            return Vec::new();
        }
        let (due, again) = self.take_duplicates(key, now);
        if let Some(again) = again {
            self.alarms.set(again, key);
        }
        due.into_iter()
            .map(|grant| Next::Pick(Ticket::own(Purpose::Duplicate(grant), now)))
            .collect()
    }

    /// Lets go of the tickets that have waited for another's turn for too long, or have left.
    pub fn sweep(&mut self, at: Moment) -> Vec<Next> {
        let refuse = |ticket| Next::refuse(ticket, Refusal::Contention(CROWDED.into()));
        let mut next = Vec::from_iter(self.take_from_line(at).into_iter().map(refuse));
        for key in self.paused_keys(|paused| paused.read.is_none() && at.has_left(&paused.ticket)) {
            next.extend(self.resume(key, |_| true).map(Next::Pick));
        }
        next
    }

    fn holder_of<'a>(&self, key: KeyHash, lanes: &'a Lanes) -> Option<&'a Arc<Server>> {
        self.grants(key)
            .find_map(|id| lanes.confirmed(&id.server).filter(|server| id.is_on(server)))
    }
}
