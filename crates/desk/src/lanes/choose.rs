//! The pick.

use std::{mem, sync::Arc, time::Duration};

use muster_fleet::Playability;
use muster_model::{Now, Server, Uid};
use muster_selection::{Budget, Candidate, Later, Selector, Stamp};

use super::{Lanes, Nexts, Search, Unplaced, write::MOST_SHARING};
use crate::{
    Answer, Grant, Refusal,
    limits::{FIRST_SELECTOR_ONLY, LONGEST_QUEUE},
    moment::Moment,
    next::Next,
    ticket::{Lack, Searched, Ticket},
};

/// How far down the order a request looks for a server that is not busy.
const PAST_BUSY: usize = 64;

struct Pick {
    server: Arc<Server>,
    /// The position of the selector that it fits.
    selector: usize,
}

enum Choice {
    Free(Pick),
    /// The only matches are being written by someone else; this is the best of them.
    Held(Uid),
    /// The selector at this position needs more searching than one step may do.
    Later {
        position: usize,
        fallback: Option<Uid>,
    },
    Nothing(Lack),
}

/// What the selectors so far have found, short of a server to take at once.
#[derive(Default)]
struct ShortList {
    held: Option<Uid>,
    fallback: Option<(Drawback, Pick)>,
    held_draining: Option<Uid>,
    lack: Lack,
}

/// Why a server is taken only if later selectors have no better. The least is the best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Drawback {
    playability: Playability,
    /// It is zero unless it is too long.
    queue_time: Duration,
}

impl Lanes {
    /// Puts the ticket in a lane, or gives it back. `offered` has just come to fit it.
    pub fn place(
        &mut self,
        mut ticket: Ticket,
        offered: Option<&Uid>,
        search: Search,
        at: Moment,
    ) -> (Option<(Ticket, Unplaced)>, Nexts<'_>) {
        let was_building = self.index.is_building();
        let choice = self.choose(&ticket, offered, search, at.now);
        let has_begun_view = self.index.is_building() && !was_building;
        let searched = mem::take(ticket.searched_mut());
        let mut unplaced = None;
        match choice {
            Choice::Free(pick) if ticket.is_dry_run() => {
                self.next.push(preview(ticket, &pick.server, at.now))
            }
            Choice::Free(pick) => self.join_lane(&pick.server, pick.selector, ticket, at),
            Choice::Held(uid) => self.park(&uid, ticket),
            Choice::Later { position, fallback } => {
                *ticket.searched_mut() =
                    Searched { selectors: searched.selectors.max(position), fallback };
                unplaced = Some((ticket, Unplaced::Searching { has_begun_view }));
            }
            // Its fallback has been taken, and there may be others.
            Choice::Nothing(_) if searched.fallback.is_some() => self.next.push(Next::Pick(ticket)),
            Choice::Nothing(lack) => unplaced = Some((ticket, Unplaced::Lacking(lack))),
        }
        (unplaced, self.next.drain(..))
    }

    fn choose(&mut self, ticket: &Ticket, offered: Option<&Uid>, how: Search, now: Now) -> Choice {
        let (request, searched) = (&**ticket.request(), ticket.searched());
        let is_patient = ticket.age(now.instant) < FIRST_SELECTOR_ONLY;
        let search = self.index.search(request, ticket.draw(), &mut self.budget);
        let mut list = ShortList::default();
        for (position, selector) in request.selectors.iter().enumerate() {
            let is_searched = position < searched.selectors;
            let may_search = !is_searched && how == Search::Freely;
            let budget = if may_search { &mut self.budget } else { &mut Budget::none() };
            let best = match self.index.prepare(&search, selector, budget) {
                Ok(route) => {
                    let candidates = self.index.follow(route, &search, selector, self.rng.u64(..));
                    self.best_of(candidates, ticket, selector, &mut list, now)
                }
                Err(Later) if is_searched => {
                    let known = offered.into_iter().chain(&searched.fallback);
                    let known =
                        known.filter_map(|uid| self.index.candidate(uid, &search, selector));
                    let mut known = Vec::from_iter(known);
                    known.sort_by_key(|candidate| candidate.tier);
                    self.best_of(known.into_iter(), ticket, selector, &mut list, now)
                }
                Err(Later) => {
                    let fallback = list.fallback.map(|(_, pick)| pick.server.meta.uid.clone());
                    return list.held.map_or(Choice::Later { position, fallback }, Choice::Held);
                }
            };
            if let Some((Candidate { server, tier }, queue_time)) = best {
                let pick = Pick { server: server.clone(), selector: position };
                let drawback = Drawback { playability: tier.playability, queue_time };
                if tier.playability == Playability::Fine && queue_time.is_zero() {
                    return Choice::Free(pick);
                } else if list.fallback.as_ref().is_none_or(|(known, _)| drawback < *known) {
                    list.fallback = Some((drawback, pick));
                }
            }
            let has_busy = list
                .fallback
                .as_ref()
                .is_some_and(|(known, _)| known.playability == Playability::Fine);
            if let Some(held) = list.held.take_if(|_| is_patient && !has_busy) {
                return Choice::Held(held);
            }
        }
        match list {
            ShortList { fallback: Some((_, pick)), .. } => Choice::Free(pick),
            ShortList { held: Some(held), .. } | ShortList { held_draining: Some(held), .. } => {
                Choice::Held(held)
            }
            ShortList { lack, .. } => Choice::Nothing(lack),
        }
    }

    /// Whether the server's ledger can take the ticket's grant, if that is to be recorded.
    pub(super) fn has_room_for(&self, ticket: &Ticket, server: &Server, now: Now) -> bool {
        server.ledger.is_none()
            || (ticket.key().is_none() && self.acknowledge_for(server).is_none())
            || (server.has_room_for_a_key(now.time) && !ticket.is_still_on(server))
    }

    /// The first of one selector's candidates that can be written soon. If all are busy, it is the
    /// least so, with how long the ticket would queue for it.
    fn best_of<'a>(
        &self,
        mut candidates: impl Iterator<Item = Candidate<'a>>,
        ticket: &Ticket,
        selector: &Selector,
        list: &mut ShortList,
        now: Now,
    ) -> Option<(Candidate<'a>, Duration)> {
        let is_held = |server: &Server| self.is_held(&server.meta.uid);
        let mut held_tier = None;
        let first = loop {
            let candidate = candidates.next()?;
            if candidate.tier.is_closed {
                list.lack = list.lack.max(Lack::OpenServer);
            }
            // A better tier is waited for, as a better selector is.
            let is_worse = held_tier.is_some_and(|tier| tier < candidate.tier);
            if candidate.tier.is_closed
                || (is_worse && ticket.age(now.instant) < FIRST_SELECTOR_ONLY)
            {
                return None;
            } else if !self.has_room_for(ticket, candidate.server, now) {
                list.lack = Lack::RoomForKey;
                continue;
            } else if !is_held(candidate.server) {
                break candidate;
            }
            // A draining server is not worth passing up later selectors for.
            if candidate.tier.playability == Playability::Fine {
                held_tier.get_or_insert(candidate.tier);
                list.held.get_or_insert_with(|| candidate.server.meta.uid.clone());
            } else {
                list.held_draining.get_or_insert_with(|| candidate.server.meta.uid.clone());
            }
        };
        let mut best = (first, self.queue_time(ticket, first.server, now));
        if best.1 <= LONGEST_QUEUE || is_bound_to(first.server, ticket, selector) {
            return Some((first, Duration::ZERO));
        }
        let others = candidates.take_while(|other| other.tier == first.tier).take(PAST_BUSY);
        for other in
            others.filter(|o| !is_held(o.server) && self.has_room_for(ticket, o.server, now))
        {
            match self.queue_time(ticket, other.server, now) {
                time if time <= LONGEST_QUEUE => return Some((other, Duration::ZERO)),
                time if time < best.1 => best = (other, time),
                _ => {}
            }
        }
        Some(best)
    }

    /// About how long it would be until the ticket's write began.
    fn queue_time(&self, ticket: &Ticket, server: &Server, now: Now) -> Duration {
        let uid = &server.meta.uid;
        let rest =
            self.rests.until(uid, now.instant).map_or(Duration::ZERO, |until| until - now.instant);
        let Some(lane) = self.lanes.get(uid) else { return rest };
        // However slow writes are, a second request may follow the first, or no server would fill.
        let Some(last) = lane.queue.back() else { return rest };
        let shared = self.would_share(ticket, server, &last.ticket);
        let queued = if shared { lane.queue.len() / MOST_SHARING } else { lane.queue.len() };
        let writes = if queued == 0 { 0 } else { queued + usize::from(lane.is_writing()) };
        rest + self.rests.write_time() * writes as u32
    }
}

/// Whether the request is about this server or a player who is on it, so that no other will do.
fn is_bound_to(server: &Server, ticket: &Ticket, selector: &Selector) -> bool {
    let has_any = |(key, action): (_, &muster_selection::ListAction)| {
        server
            .status
            .lists
            .get(key)
            .is_some_and(|list| action.add.iter().any(|v| list.values.contains(v)))
    };
    selector.is_pinned() || ticket.request().actions.lists.iter().any(has_any)
}

fn preview(ticket: Ticket, server: &Server, now: Now) -> Next {
    match ticket.seat(server, &Stamp::after(server, now.time)) {
        Ok(seated) => {
            let grant =
                Grant { fleet: server.fleet().cloned(), ..Grant::of(Arc::new(seated.after)) };
            Next::answer(ticket, Answer::Granted(grant))
        }
        Err(problem) => Next::refuse(ticket, Refusal::Invalid(problem)),
    }
}
