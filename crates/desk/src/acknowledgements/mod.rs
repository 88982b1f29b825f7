//! Grants that are committed, and are told once their games have acknowledged them.
//!
//! A grant that *needs* an acknowledgement says so in its server's ledger. No replica tells of it
//! without one, so any replica may take it back when its time is up. That write is conditional, and
//! loses to an acknowledgement. Until a Fleet is known to acknowledge, its grants only *hope* for
//! one, and are told all the same.

mod games;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use games::Games;
use muster_model::{
    Acknowledgement, Server, Text, Uid,
    rule::{Acknowledge, FleetTerms},
};

use crate::{
    Answer, Effect, Grant, Refusal, TicketId, acknowledged,
    alarms::Alarms,
    keys::Keys,
    lanes::{Lanes, Record},
    limits::{
        MOST_SILENCES, SETTLE_LIMIT, SILENCE_LIMIT, TIME_TO_TAKE_BACK, WATCH_LIMIT, WRITERS_TURN,
    },
    moment::Moment,
    next::Next,
    ticket::{GrantId, Purpose, Ticket},
};

#[derive(Default)]
pub(crate) struct Acknowledgements {
    awaited: BTreeMap<TicketId, Awaited>,
    by_server: BTreeSet<(Uid, TicketId)>,
    alarms: Alarms<TicketId>,
    games: Games,
    /// The namespaces whose watch has missed a grant, and shown nothing since.
    stale: HashSet<Text>,
    is_closed: bool,
}

/// What it reads of the rest of the desk.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub keys: &'a Keys,
    pub lanes: &'a Lanes,
    pub at: Moment<'a>,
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
    /// Whether it has been given the extra time that its Fleet's games seem to need.
    is_extended: bool,
    is_being_taken_back: bool,
}

enum Finding {
    Pending,
    Silent(Arc<Server>),
    Over(End),
}

enum End {
    Tell(Arc<Server>, Acknowledgement),
    Gone,
    GiveUp,
}

impl Acknowledgements {
    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    /// `None` if the rule asks for no acknowledgement.
    pub fn record_of(&self, server: &Server, terms: &FleetTerms) -> Option<Record> {
        Some(match self.games.is_mute(server, terms.acknowledge.as_ref()?) {
            _ if terms.has_acknowledged => Record::Acknowledges,
            true => Record::Mute,
            false => Record::Untried,
        })
    }

    /// Tells the ticket of its grant, now or later. Also returns until when it may be kept here.
    pub fn check(
        &mut self,
        ticket: Ticket,
        mut grant: Grant,
        view: View,
    ) -> (Vec<Next>, Option<Instant>) {
        let (server, now) = (grant.server.clone(), view.at.instant());
        let rule = view.lanes.acknowledge_for(&server);
        let terms = view.lanes.index().terms_for(&server);
        let is_mute = terms.and_then(|terms| self.record_of(&server, terms)) == Some(Record::Mute);
        let recorded = ticket.recorded_key().and_then(|key| server.grant_of(key.hash));
        let age = recorded
            .filter(|_| grant.writes == 0)
            .map_or(Duration::ZERO, |recorded| recorded.age(view.at.now.time));
        let within = rule.map(Acknowledge::patience).unwrap_or_default();
        let awaited = recorded.filter(|recorded| match recorded.needs_acknowledgement {
            true => age < within + 2 * SILENCE_LIMIT,
            false => ticket.key().is_none() || (age < within && !is_mute),
        });
        let Some(recorded) = awaited else {
            grant.unacknowledged = is_mute.then_some(Acknowledgement::NeverAcknowledged);
            let outcome = grant.unacknowledged.filter(|_| grant.writes > 0);
            let news = outcome.map(|outcome| Effect::Acknowledged {
                server,
                outcome,
                took: Duration::ZERO,
            });
            let told = Next::answer(ticket, Answer::Granted(grant));
            return (news.map(Next::Effect).into_iter().chain([told]).collect(), None);
        };
        let writers_turn = if grant.writes == 0 { WRITERS_TURN } else { Duration::ZERO };
        let due = now + (within + writers_turn).saturating_sub(age);
        // Only its writer may cut a game's time short.
        let early = ticket.games_have_until().filter(|at| *at < due && grant.writes > 0);
        let due = early.unwrap_or(due);
        let ends = if self.is_closed { now } else { due } + SETTLE_LIMIT;
        let (number, id) = (ticket.id(), GrantId::of(&server, recorded));
        self.by_server.insert((id.server.clone(), number));
        let awaited = Awaited {
            ticket,
            grant,
            id,
            is_needed: recorded.needs_acknowledgement,
            since: now,
            due,
            ends,
            is_hurried: early.is_some(),
            is_extended: false,
            is_being_taken_back: false,
        };
        self.awaited.insert(number, awaited);
        (self.review(number, view), Some(ends + Acknowledge::MOST_EXTRA))
    }

    pub fn watch_showed(&mut self, server: &Server) {
        self.stale.retain(|namespace| *namespace != server.meta.namespace);
    }

    pub fn changed(&mut self, uid: &Uid, old: Option<&Server>, view: View) -> Vec<Next> {
        let new = view.lanes.confirmed(uid);
        let heard = new.and_then(|new| self.games.see(old, new, view.lanes.acknowledge_for(new)?));
        let on_it =
            self.by_server.range((uid.clone(), TicketId(0))..=(uid.clone(), TicketId(u64::MAX)));
        let on_it = Vec::from_iter(on_it.map(|(_, number)| *number));
        heard.into_iter().chain(on_it.into_iter().flat_map(|one| self.review(one, view))).collect()
    }

    pub fn review_all(&mut self, view: View) -> Vec<Next> {
        let all = Vec::from_iter(self.awaited.keys().copied());
        all.into_iter().flat_map(|number| self.review(number, view)).collect()
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.alarms.first().into_iter().chain(self.games.next_tick()).min()
    }

    pub fn tick(&mut self, view: View) -> Vec<Next> {
        let now = view.at.instant();
        let mut next = Vec::from_iter(self.games.tick(now));
        while let Some(number) = self.alarms.take_due(now) {
            next.extend(self.review(number, view));
        }
        next
    }

    pub fn close(&mut self, now: Instant) {
        self.is_closed = true;
        for (number, awaited) in &mut self.awaited {
            awaited.ends = awaited.ends.min(now + SETTLE_LIMIT);
            self.alarms.set(awaited.ends, *number);
        }
    }

    /// Does nothing to a ticket that is not here.
    pub fn review(&mut self, number: TicketId, view: View) -> Vec<Next> {
        let Some(mut awaited) = self.awaited.remove(&number) else { return Vec::new() };
        let (now, mut next) = (view.at.instant(), Vec::new());
        if now >= awaited.due && !self.is_closed {
            awaited.extend(view.lanes.index().terms_for(&awaited.grant.server));
        }
        match self.find(&awaited, view) {
            Finding::Over(end) => {
                self.by_server.remove(&(awaited.id.server.clone(), number));
                return self.end(awaited, end, view);
            }
            Finding::Silent(server) => {
                awaited.is_being_taken_back = true;
                next.extend((!awaited.is_hurried).then(|| self.games.note_silent(&server, now)));
                next.push(Next::Pick(
                    awaited.ticket.follow_up(Purpose::Silent(awaited.id.clone()), now),
                ));
            }
            Finding::Pending => {}
        }
        let times = [awaited.since + WATCH_LIMIT, awaited.due, awaited.ends];
        self.alarms.set(times.into_iter().filter(|at| *at > now).min().unwrap_or(now), number);
        self.awaited.insert(number, awaited);
        next
    }

    fn find(&self, awaited: &Awaited, View { keys, lanes, at }: View) -> Finding {
        let (Awaited { ticket, id, .. }, now) = (awaited, at.instant());
        let Some(server) = lanes.confirmed(&id.server).filter(|server| id.is_on(server)).cloned()
        else {
            // After a restore of etcd every server is withdrawn. The list may bring this grant back or, if
            // the list is older than the write, the watch may.
            let is_behind = lanes
                .confirmed(&id.server)
                .is_some_and(|known| known.meta.version <= awaited.grant.server.meta.version);
            return match is_behind || keys.is_listing(&ticket.request().namespace) {
                true if now < awaited.ends => Finding::Pending,
                true => Finding::Over(End::GiveUp),
                false => Finding::Over(End::Gone),
            };
        };
        let rule = lanes.acknowledge_for(&server);
        // A retry may come for a grant with a key, so its wait goes on.
        let is_unwanted =
            ticket.key().map_or(at.has_left(ticket), |key| keys.has_release_in_line(key));
        let is_watch_stale = ticket.key().is_none()
            && (self.stale.contains(&server.meta.namespace)
                || (now >= awaited.due.min(awaited.since + WATCH_LIMIT) && !keys.has_shown(id)));
        let tell = |outcome| Finding::Over(End::Tell(server.clone(), outcome));
        if is_unwanted {
            Finding::Over(End::GiveUp)
        } else if acknowledged::until(rule, &server) >= id.time {
            tell(Acknowledgement::Acknowledged)
        } else if is_watch_stale && !awaited.is_being_taken_back {
            tell(Acknowledgement::StaleWatch)
        } else if now >= awaited.ends {
            Finding::Over(End::GiveUp)
        } else if now < awaited.due || awaited.is_being_taken_back {
            Finding::Pending
        } else if !awaited.is_needed {
            tell(Acknowledgement::NeverAcknowledged)
        } else if awaited.grant.writes > 0 || shows_silence(lanes, &server) {
            Finding::Silent(server)
        } else {
            Finding::Pending
        }
    }

    fn end(&mut self, awaited: Awaited, end: End, View { keys, lanes, at }: View) -> Vec<Next> {
        let Awaited { ticket, grant, id, since, is_hurried, is_being_taken_back, .. } = awaited;
        let now = at.instant();
        let report = |outcome| {
            let news =
                Effect::Acknowledged { server: grant.server.clone(), outcome, took: now - since };
            (grant.writes > 0 || outcome == Acknowledgement::Silent).then_some(Next::Effect(news))
        };
        let (first, last) = match end {
            End::Tell(server, outcome) => {
                match (outcome, lanes.acknowledge_for(&server)) {
                    (Acknowledgement::NeverAcknowledged, Some(rule)) if !is_hurried => {
                        self.games.note_mute(&server, rule)
                    }
                    (Acknowledgement::StaleWatch, _) => {
                        _ = self.stale.insert(server.meta.namespace.clone())
                    }
                    _ => {}
                }
                let unacknowledged = Some(outcome).filter(|o| *o != Acknowledgement::Acknowledged);
                let news = report(outcome);
                (
                    news,
                    Next::answer(
                        ticket,
                        Answer::Granted(Grant { server, unacknowledged, ..grant }),
                    ),
                )
            }
            // Nothing better fitted, and the next of its build would do no better.
            End::Gone if is_being_taken_back && is_of_a_silent_build(lanes, &grant.server) => {
                (report(Acknowledgement::Silent), Next::refuse(ticket, Refusal::NoServer))
            }
            End::Gone if is_being_taken_back => {
                (report(Acknowledgement::Silent), self.go_on(ticket, now))
            }
            End::Gone => (report(Acknowledgement::Ended), self.go_on(ticket, now)),
            End::GiveUp if ticket.key().is_some_and(|key| keys.has_release_in_line(key)) => {
                (None, Next::refuse(ticket, Refusal::Released))
            }
            End::GiveUp => {
                let undo =
                    ticket.key().is_none().then(|| ticket.follow_up(Purpose::Unclaimed(id), now));
                let why = format!("{} has not acknowledged the grant", grant.server.meta.name);
                (undo.map(Next::Pick), Next::refuse(ticket, Refusal::InDoubt(why)))
            }
        };
        first.into_iter().chain([last]).collect()
    }

    /// For a ticket whose grant has gone before it could be told.
    fn go_on(&self, mut ticket: Ticket, now: Instant) -> Next {
        let why = if ticket.note_silence(now) >= MOST_SILENCES {
            format!("{MOST_SILENCES} servers in a row did not acknowledge this request")
        } else if ticket.games_have_until().is_some_and(|at| at < now + TIME_TO_TAKE_BACK) {
            "no server acknowledged this request before its deadline".into()
        } else if self.is_closed {
            return Next::refuse(ticket, Refusal::Elsewhere);
        } else {
            return Next::Pick(ticket);
        };
        Next::refuse(ticket, Refusal::Unavailable(format!("{why}; nothing is allocated")))
    }
}

impl Awaited {
    fn extend(&mut self, terms: Option<&FleetTerms>) {
        let rule =
            terms.filter(|terms| terms.waits_longer).and_then(|terms| terms.acknowledge.as_ref());
        let Some(rule) = rule.filter(|_| !(self.is_extended || self.is_being_taken_back)) else {
            return;
        };
        let wanted = self.due + rule.extra_patience();
        let due =
            self.ticket.games_have_until().map_or(wanted, |last| wanted.min(last)).max(self.due);
        (self.is_extended, self.due, self.ends) = (true, due, due + SETTLE_LIMIT);
    }
}

/// Whether a missing acknowledgement was never given, and has not merely been overwritten or renamed.
fn shows_silence(lanes: &Lanes, server: &Server) -> bool {
    let terms = lanes.index().terms_for(server).filter(|terms| terms.has_acknowledged);
    let rule = terms.and_then(|terms| terms.acknowledge.as_ref());
    rule.is_some_and(|rule| rule.text_on(server).is_none() || rule.latest_on(server).is_some())
}

fn is_of_a_silent_build(lanes: &Lanes, server: &Server) -> bool {
    let terms = lanes.index().terms_for(server);
    terms.is_some_and(|terms| terms.silent_builds.contains(&server.build_or_none()))
}
