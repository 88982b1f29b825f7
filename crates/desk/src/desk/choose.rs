//! The pick.

use std::sync::Arc;

use muster_model::{Server, Uid};
use muster_selection::{Budget, Later};

use super::Desk;
use crate::{limits::FIRST_SELECTOR_ONLY, ticket::Ticket};

/// A request that keeps losing picks at random among this many of its replica's servers.
const SCATTER: usize = 32;

pub(super) enum Choice {
    /// With the position of the selector that it matched.
    Free(Arc<Server>, usize),
    /// The only matches are being written by someone else; this is the best of them.
    Held(Uid),
    /// The selector at this position needs more searching than one step may do.
    Later(usize),
    Nothing,
}

impl Desk {
    /// `offered` is a server that has just come to fit a ticket which was waiting.
    pub(super) fn choose(&mut self, ticket: &Ticket, offered: Option<&Arc<Server>>) -> Choice {
        let (request, now) = (&*ticket.request, self.now.instant);
        // Replicas that have not met yet can think that the same servers are theirs.
        let skip = if ticket.losses > 1 { self.rng.usize(..SCATTER) } else { 0 };
        if self.lanes.len() > 1 {
            self.replicas.still_busy(now);
        }
        let search = self.index.search(request, &mut self.budget);
        let mut held = None;
        for (position, selector) in request.selectors.iter().enumerate() {
            let is_searched = position < ticket.searched;
            let budget = if is_searched { &mut Budget::none() } else { &mut self.budget };
            let (found, offered) =
                match self.index.matches(&search, selector, self.rng.u64(..), budget) {
                    Ok(found) => (Some(found), None),
                    Err(Later) if is_searched => {
                        (None, offered.filter(|server| selector.matches(server)))
                    }
                    Err(Later) => return held.map_or(Choice::Later(position), Choice::Held),
                };
            let mut free = found.into_iter().flatten().chain(offered).filter(|server| {
                let is_held = self.lanes.get(&server.meta.uid).is_some_and(|lane| lane.is_held());
                if is_held {
                    held.get_or_insert_with(|| server.meta.uid.clone());
                }
                !is_held
            });
            if let Some(best) = free.next() {
                let ties = free.take_while(|server| request.ranking.ties(best, server));
                return Choice::Free(self.replicas.spread(best, ties, skip, now).clone(), position);
            }
            if held.is_some() && ticket.age(now) < FIRST_SELECTOR_ONLY {
                break;
            }
        }
        held.map_or(Choice::Nothing, Choice::Held)
    }
}
