//! What a key's state means for its ticket: to go on, to pause, or to be answered.

use std::{mem, sync::Arc, time::Instant};

use muster_model::{Format, KeyHash, KeyReceipt, Server, Uid, Version};

use super::{KeyState, Keys, entry::Paused};
use crate::{
    Answer, Grant, Io, KeyNews, Refusal, Release, TicketId,
    lanes::Lanes,
    limits::{READ_LIMIT, RELEASE_GRACE, WATCH_LIMIT},
    ticket::{GrantId, Purpose, Ticket, Unconfirmed},
    work::{News, Owner, Work},
};

const CROWDED: Refusal =
    Refusal::Contention("another call with this Idempotency-Key is in progress");
const WATCH_BEHIND: &str = "this allocator's watch is too far behind to confirm an Idempotency-Key";
const DISPUTED: &str =
    "this Idempotency-Key was granted twice, and it is not known which came first";

impl Keys {
    /// Whether the ticket has no key, or one that needs a server.
    pub fn is_free(&self, ticket: &Ticket, now: Instant) -> bool {
        ticket.key_hash().is_none_or(|key| {
            let state = self.state(&ticket.request.namespace, key, now);
            matches!(state, KeyState::Free) && self.released(key).is_none()
        })
    }

    /// Gives the ticket back if it needs a server.
    pub fn check(&mut self, ticket: Ticket, lanes: &Lanes, work: &mut Work) -> Option<Ticket> {
        let Some(key) = ticket.key_hash() else { return Some(ticket) };
        match self.state(&ticket.request.namespace, key, work.now.instant) {
            _ if self.released(key).is_some() => work.refuse(ticket, Refusal::Released),
            KeyState::Free => return Some(ticket),
            KeyState::Unconfirmable => {
                work.refuse(ticket, Refusal::Unavailable(WATCH_BEHIND.into()))
            }
            KeyState::Unsettled => self.await_news(ticket, WATCH_BEHIND, work),
            KeyState::Held(grant) => self.tell_of(ticket, &grant, lanes, work),
            KeyState::Disputed => self.await_news(ticket, DISPUTED, work),
        }
        None
    }

    /// Gives a release back, with the server that it is to be taken from, if there is one.
    pub fn check_release(
        &mut self,
        mut ticket: Ticket,
        lanes: &Lanes,
        work: &mut Work,
    ) -> Option<(Uid, Ticket)> {
        let key = ticket.key.as_mut()?;
        let (receipt, now) = (key.receipt, work.now.instant);
        let state = self.state(&ticket.request.namespace, receipt.hash, now);
        let holder = self.holder_of(receipt.hash, lanes);
        if let Some(released) = self.released(receipt.hash).filter(|_| holder.is_none()) {
            let repeat = released
                .server
                .map_or(Release::Cancelled, |(server, state)| Release::Repeated { server, state });
            let repeat = (released.receipt == receipt).then_some(Answer::Released(repeat));
            work.conclude(ticket, repeat.ok_or_else(Refusal::key_reused));
        } else if matches!(state, KeyState::Unsettled | KeyState::Unconfirmable) {
            self.await_news(ticket, WATCH_BEHIND, work);
        } else if let Some(server) = holder {
            match server.grant_of(receipt.hash).filter(|grant| grant.key == receipt) {
                None => work.refuse(ticket, Refusal::key_reused()),
                Some(grant) if grant.format == Format::KeyOnly => {
                    work.refuse(ticket, Refusal::Unrecorded)
                }
                Some(_) => return Some((server.meta.uid.clone(), ticket)),
            }
        } else if key.is_in_use_elsewhere && self.grants(receipt.hash).next().is_none() {
            self.await_news(ticket, WATCH_BEHIND, work);
        } else if mem::replace(&mut key.has_checked, true) {
            work.refuse(ticket, Refusal::NoServer);
        } else {
            work.announce(KeyNews::ReleaseWanted(receipt));
            self.pause(Paused { ticket, until: now + RELEASE_GRACE, read: None }, work);
        }
        None
    }

    /// Gives back a ticket that is about to wait, unless its own release is next in line.
    pub fn unless_release_waits(&mut self, ticket: Ticket, work: &mut Work) -> Option<Ticket> {
        let Some(key) = ticket.receipt().filter(|key| self.has_release_in_line(*key)) else {
            return Some(ticket);
        };
        self.end_wait(key, work);
        work.refuse(ticket, Refusal::Released);
        None
    }

    /// A release is answered at once, and a grant when the watch shows it to be its key's first.
    pub fn committed(
        &mut self,
        mut ticket: Ticket,
        answer: Answer,
        between: Option<(Version, Version)>,
        work: &mut Work,
    ) {
        let (Some(key), now) = (&mut ticket.key, work.now.instant) else { return };
        if let Answer::Released(Release::Done { server, .. }) = &answer {
            self.give_up_others(key.receipt.hash, &server.meta.uid, now);
        }
        let Answer::Granted(grant) = answer else { return work.conclude(ticket, Ok(answer)) };
        let Some(id) =
            grant.server.grant_of(key.receipt.hash).map(|g| GrantId::of(&grant.server, g))
        else {
            return work.conclude(ticket, Ok(Answer::Granted(grant)));
        };
        if let Some(between) = between {
            self.commit(&ticket.request.namespace, id.clone(), between, now);
        }
        (key.has_checked, key.gives_up_at) = (true, None);
        key.written = Some(Box::new(Unconfirmed { id, grant }));
        work.unplaced.push_back(ticket);
    }

    /// A grant that the ticket did not write is read first, since another replica may have released it.
    fn tell_of(&mut self, mut ticket: Ticket, id: &GrantId, lanes: &Lanes, work: &mut Work) {
        let Some(key) = &mut ticket.key else { return };
        if let Some(written) = key.written.take().filter(|written| written.id == *id) {
            return work.grant(ticket, written.grant);
        }
        let Some(server) = lanes.confirmed(&id.server).filter(|server| id.is_on(server)) else {
            return self.await_news(ticket, WATCH_BEHIND, work);
        };
        if server.grant_of(id.key).is_none_or(|grant| grant.key != key.receipt) {
            work.refuse(ticket, Refusal::key_reused());
        } else if mem::replace(&mut key.has_checked, true) {
            work.grant(ticket, Grant::of(server.clone()));
        } else {
            let owner = Owner::KeyRead(id.key, id.server.clone());
            let read = Some(work.call(owner, Io::Read(server.meta.full_name())));
            self.pause(Paused { ticket, until: work.now.instant + READ_LIMIT, read }, work);
        }
    }

    fn await_news(&mut self, mut ticket: Ticket, why: &str, work: &mut Work) {
        let Some(key) = &mut ticket.key else { return };
        let (now, hash) = (work.now.instant, key.receipt.hash);
        let until = *key.gives_up_at.get_or_insert(now + WATCH_LIMIT);
        let may_be_granted = key.written.is_some() || self.grants(hash).next().is_some();
        if now < until && !work.has_left(&ticket) {
            self.pause(Paused { ticket, until, read: None }, work);
        } else if may_be_granted && ticket.allocates() {
            work.refuse(ticket, Refusal::InDoubt(why.into()));
        } else {
            work.refuse(ticket, Refusal::Unavailable(why.into()));
        }
    }

    pub fn changed(&mut self, key: KeyHash, work: &mut Work) {
        work.news.extend(self.asking(key).map(News::Wake));
        self.resume(key, |paused| paused.read.is_none(), work);
        self.take_back_duplicates(key, work);
    }

    pub fn alarm(&mut self, key: KeyHash, work: &mut Work) {
        let now = work.now.instant;
        self.resume(key, |paused| paused.until <= now, work);
        self.take_back_duplicates(key, work);
    }

    fn take_back_duplicates(&mut self, key: KeyHash, work: &mut Work) {
        if work.config.is_dry_run {
            return;
        }
        let (due, next) = self.take_duplicates(key, work.now.instant);
        next.into_iter().for_each(|next| work.set_alarm(next, Owner::Key(key)));
        for grant in due {
            let ticket = work.own_ticket(Purpose::Duplicate(grant));
            work.unplaced.push_back(ticket);
        }
    }

    /// Lets go of the tickets that have waited for another's turn for too long, or have left.
    pub fn sweep(&mut self, work: &mut Work) {
        self.take_from_line(work).into_iter().for_each(|ticket| work.refuse(ticket, CROWDED));
        let has_left = |paused: &Paused| paused.read.is_none() && work.has_left(&paused.ticket);
        self.paused_keys(has_left).into_iter().for_each(|key| self.resume(key, |_| true, work));
    }

    /// `waits_with` gives the key of a ticket that is waiting for a server.
    pub fn hear(
        &mut self,
        news: KeyNews,
        waits_with: impl Fn(TicketId) -> Option<KeyReceipt>,
        lanes: &Lanes,
        work: &mut Work,
    ) {
        match news {
            KeyNews::ReleaseWanted(key) => {
                let asking = self.asking(key.hash);
                if asking.and_then(waits_with) == Some(key) {
                    self.end_wait(key, work);
                } else if asking.is_some() || self.holder_of(key.hash, lanes).is_some() {
                    work.announce(KeyNews::InUse(key));
                }
            }
            KeyNews::WaitEnded(key) => self.release(key, None, work.now.instant),
            KeyNews::LookupWanted(key) if self.asking(key.hash).is_some() => {
                work.announce(KeyNews::Waiting(key))
            }
            KeyNews::LookupWanted(_) | KeyNews::Waiting(_) => {}
            KeyNews::InUse(key) => {
                let tell_release = |Paused { ticket, .. }: &mut Paused| {
                    ticket.key.iter_mut().for_each(|key| key.is_in_use_elsewhere = true);
                    !ticket.allocates()
                };
                self.resume(key.hash, tell_release, work);
            }
        }
    }

    /// The key is released before it has a server.
    fn end_wait(&mut self, key: KeyReceipt, work: &mut Work) {
        self.release(key, None, work.now.instant);
        work.announce(KeyNews::WaitEnded(key));
    }

    pub fn holder_of<'a>(&self, key: KeyHash, lanes: &'a Lanes) -> Option<&'a Arc<Server>> {
        self.grants(key)
            .find_map(|id| lanes.confirmed(&id.server).filter(|server| id.is_on(server)))
    }
}
