//! Grants that are committed, and are told once their games have acknowledged them.
//!
//! A grant that *needs* an acknowledgement says so in its server's ledger. No replica tells of it
//! without one, so any replica may take it back when its time is up. That write is conditional, and
//! loses to an acknowledgement. Until a build is known to acknowledge, its grants only *hope* for
//! one, and are told all the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use muster_model::{Acknowledgement, Server, Text, Uid};

use crate::{
    Answer, Effect, Grant, Refusal, TicketId,
    keys::Keys,
    lanes::{Habit, Lanes},
    limits::{
        MOST_SILENCES, SETTLE_LIMIT, SILENCE_LIMIT, TIME_TO_TAKE_BACK, WATCH_LIMIT, WRITERS_TURN,
    },
    ticket::{GrantId, Purpose, Ticket},
    work::{Owner, Work},
};

#[derive(Default)]
pub(crate) struct Acknowledgements {
    awaited: BTreeMap<TicketId, Awaited>,
    by_server: BTreeSet<(Uid, TicketId)>,
    /// The namespaces whose watch has missed a grant, and shown nothing since.
    stale: HashSet<Text>,
}

struct Awaited {
    ticket: Ticket,
    grant: Grant,
    id: GrantId,
    is_needed: bool,
    since: Instant,
    /// When the game's time is up, and when the ticket's is.
    due: Instant,
    ends: Instant,
    /// Whether the game has less than its time, so that its silence says nothing of it.
    is_hurried: bool,
    is_silent: bool,
}

enum Finding {
    Pending,
    Tell(Arc<Server>, Acknowledgement),
    Silent(Arc<Server>),
    Gone,
    GiveUp,
}

impl Acknowledgements {
    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    /// Tells the ticket of its grant, now or later.
    pub fn check(
        &mut self,
        ticket: Ticket,
        mut grant: Grant,
        keys: &mut Keys,
        lanes: &mut Lanes,
        work: &mut Work,
    ) {
        let (server, now) = (grant.server.clone(), work.now.instant);
        let within = lanes.acknowledge_for(&server).map(|rule| rule.within());
        let is_mute = within.is_some() && lanes.habit_of(&server) == Habit::Mute;
        let recorded = ticket.recorded_key().and_then(|key| server.grant_of(key.hash));
        let age = recorded
            .filter(|_| grant.writes == 0)
            .map_or(Duration::ZERO, |recorded| recorded.age(work.now.time));
        let within = within.unwrap_or_default();
        let awaited = recorded.filter(|recorded| match recorded.needs_acknowledgement {
            true => age < within + 2 * SILENCE_LIMIT,
            false => ticket.stand_in_key.is_some() || (age < within && !is_mute),
        });
        let Some(recorded) = awaited else {
            grant.unacknowledged = is_mute.then_some(Acknowledgement::NeverAcknowledged);
            if let Some(outcome) = grant.unacknowledged.filter(|_| grant.writes > 0) {
                work.effects.push(Effect::Acknowledged { server, outcome, took: Duration::ZERO });
            }
            return work.conclude(ticket, Ok(Answer::Granted(grant)));
        };
        let writers_turn = if grant.writes == 0 { WRITERS_TURN } else { Duration::ZERO };
        let due = now + (within + writers_turn).saturating_sub(age);
        // Only its writer may cut a game's time short.
        let early = ticket.games_have_until.filter(|at| *at < due && grant.writes > 0);
        let (due, is_hurried) = (early.unwrap_or(due), early.is_some());
        let ends = if work.is_closed { now } else { due } + SETTLE_LIMIT;
        ticket.key_hash().into_iter().for_each(|key| keys.keep_line_until(key, ends));
        let (number, id) = (ticket.id, GrantId::of(&server, recorded));
        self.by_server.insert((id.server.clone(), number));
        let is_needed = recorded.needs_acknowledgement;
        let awaited = Awaited {
            ticket,
            grant,
            id,
            is_needed,
            since: now,
            due,
            ends,
            is_hurried,
            is_silent: false,
        };
        self.awaited.insert(number, awaited);
        self.review(number, keys, lanes, work);
    }

    pub fn watch_showed(&mut self, server: &Server) {
        self.stale.retain(|namespace| *namespace != server.meta.namespace);
    }

    pub fn changed(&mut self, server: &Uid, keys: &Keys, lanes: &mut Lanes, work: &mut Work) {
        let on_it = self
            .by_server
            .range((server.clone(), TicketId(0))..=(server.clone(), TicketId(u64::MAX)));
        for number in Vec::from_iter(on_it.map(|(_, number)| *number)) {
            self.review(number, keys, lanes, work);
        }
    }

    pub fn close(&mut self, work: &mut Work) {
        for (number, awaited) in &mut self.awaited {
            awaited.ends = awaited.ends.min(work.now.instant + SETTLE_LIMIT);
            work.set_alarm(awaited.ends, Owner::Acknowledgement(*number));
        }
    }

    /// Does nothing to a ticket that is not here.
    pub fn review(&mut self, number: TicketId, keys: &Keys, lanes: &mut Lanes, work: &mut Work) {
        let Some(mut awaited) = self.awaited.remove(&number) else { return };
        let now = work.now.instant;
        let finding = self.find(&awaited, keys, lanes, work);
        if let Finding::Silent(server) = &finding {
            awaited.is_silent = true;
            if !awaited.is_hurried {
                lanes.note_silent(server, work);
            }
            take_back(Purpose::Silent(awaited.id.clone()), &awaited.ticket, work);
        }
        match finding {
            Finding::Pending | Finding::Silent(_) => {
                let times = [awaited.since + WATCH_LIMIT, awaited.due, awaited.ends];
                let next = times.into_iter().filter(|at| *at > now).min().unwrap_or(now);
                work.set_alarm(next, Owner::Acknowledgement(number));
                self.awaited.insert(number, awaited);
                return;
            }
            _ => self.by_server.remove(&(awaited.id.server.clone(), number)),
        };
        let Awaited { mut ticket, grant, id, since, is_hurried, is_silent, .. } = awaited;
        let report = |outcome, work: &mut Work| {
            let (server, took) = (grant.server.clone(), now - since);
            let is_news = grant.writes > 0 || outcome == Acknowledgement::Silent;
            work.effects.extend(is_news.then_some(Effect::Acknowledged { server, outcome, took }));
        };
        match finding {
            Finding::Tell(server, outcome) => {
                report(outcome, work);
                match outcome {
                    Acknowledgement::NeverAcknowledged if !is_hurried => lanes.note_mute(&server),
                    Acknowledgement::StaleWatch => {
                        _ = self.stale.insert(server.meta.namespace.clone())
                    }
                    _ => {}
                }
                let unacknowledged = Some(outcome).filter(|o| *o != Acknowledgement::Acknowledged);
                work.conclude(
                    ticket,
                    Ok(Answer::Granted(Grant { server, unacknowledged, ..grant })),
                );
            }
            Finding::Gone => {
                report(
                    if is_silent { Acknowledgement::Silent } else { Acknowledgement::Ended },
                    work,
                );
                (ticket.silences, ticket.stand_in_key) = (ticket.silences + 1, None);
                if work.is_closed {
                    return work.refuse(ticket, Refusal::shutting_down());
                } else if ticket.games_have_until.is_some_and(|at| at < now + TIME_TO_TAKE_BACK) {
                    let why = "no server acknowledged this request before its deadline; nothing is allocated";
                    return work.refuse(ticket, Refusal::Unavailable(why.into()));
                } else if ticket.silences >= MOST_SILENCES {
                    let why = format!(
                        "{MOST_SILENCES} servers in a row did not acknowledge this request; nothing is allocated"
                    );
                    return work.refuse(ticket, Refusal::Unavailable(why));
                }
                ticket.start_afresh(now);
                ticket.key.iter_mut().for_each(|key| key.has_checked = false);
                work.unplaced.push_back(ticket);
            }
            _ if ticket.receipt().is_some_and(|key| keys.has_release_in_line(key)) => {
                work.refuse(ticket, Refusal::Released)
            }
            _ => {
                if ticket.key.is_none() {
                    take_back(Purpose::Untold(id), &ticket, work);
                }
                let why = format!("{} has not acknowledged the grant", grant.server.meta.name);
                work.refuse(ticket, Refusal::InDoubt(why));
            }
        }
    }

    fn find(&self, awaited: &Awaited, keys: &Keys, lanes: &Lanes, work: &Work) -> Finding {
        let (Awaited { ticket, id, .. }, now) = (awaited, work.now.instant);
        let Some(server) = lanes.confirmed(&id.server).filter(|server| id.is_on(server)).cloned()
        else {
            return Finding::Gone;
        };
        // A retry may come for a grant with a key, so its wait goes on.
        let is_unwanted =
            ticket.receipt().map_or(work.has_left(ticket), |key| keys.has_release_in_line(key));
        let is_watch_stale = ticket.key.is_none()
            && (self.stale.contains(&server.meta.namespace)
                || (now >= awaited.due.min(awaited.since + WATCH_LIMIT) && !keys.has_shown(id)));
        if is_unwanted {
            Finding::GiveUp
        } else if lanes.acknowledged_until(&server) >= id.time {
            Finding::Tell(server, Acknowledgement::Acknowledged)
        } else if is_watch_stale && !awaited.is_silent {
            Finding::Tell(server, Acknowledgement::StaleWatch)
        } else if now >= awaited.ends {
            Finding::GiveUp
        } else if now < awaited.due || awaited.is_silent {
            Finding::Pending
        } else if !awaited.is_needed {
            Finding::Tell(server, Acknowledgement::NeverAcknowledged)
        } else if awaited.grant.writes > 0 || lanes.shows_silence(&server) {
            Finding::Silent(server)
        } else {
            Finding::Pending
        }
    }
}

fn take_back(purpose: Purpose, of: &Ticket, work: &mut Work) {
    let ticket = Ticket { place: of.place, ..work.own_ticket(purpose) };
    work.unplaced.push_back(ticket);
}
