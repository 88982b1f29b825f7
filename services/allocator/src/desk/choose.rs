//! The pick.

use std::{sync::Arc, time::Duration};

use muster_model::{Server, Uid};
use muster_selection::Request;

use super::Desk;

/// For this long a request takes turns with other writers on its best selector's servers. After
/// that it also considers its later selectors, so that a busier replica cannot starve it.
const PATIENCE: Duration = Duration::from_secs(1);

/// A request that keeps losing picks at random among this many of its replica's servers.
const SCATTER: usize = 32;

pub(super) enum Choice {
    /// With the position of the selector that it matched.
    Free(Arc<Server>, usize),
    /// The only matches are being written by someone else; this is the best of them.
    Held(Uid),
    Nothing,
}

impl Desk {
    pub(super) fn choose(&mut self, request: &Request, age: Duration, losses: u32) -> Choice {
        // Replicas that have not met yet can think that the same servers are theirs.
        let skip = if losses > 1 { self.rng.usize(..SCATTER) } else { 0 };
        if self.lanes.len() > 1 {
            self.rivals.still_busy(self.now);
        }
        let mut held = None;
        for (position, selector) in request.selectors.iter().enumerate() {
            let matches = self.index.matches(
                &request.namespace,
                selector,
                &request.ranking,
                self.rng.u64(..),
            );
            let mut free = matches.filter(|server| request.fits(server)).filter(|server| {
                let is_held = self.lanes.get(&server.meta.uid).is_some_and(|lane| lane.is_held());
                if is_held {
                    held.get_or_insert_with(|| server.meta.uid.clone());
                }
                !is_held
            });
            if let Some(best) = free.next() {
                let ties = free.take_while(|server| request.ranking.ties(best, server));
                return Choice::Free(
                    self.rivals.spread(best, ties, skip, self.now).clone(),
                    position,
                );
            }
            if held.is_some() && age < PATIENCE {
                break;
            }
        }
        held.map_or(Choice::Nothing, Choice::Held)
    }
}
