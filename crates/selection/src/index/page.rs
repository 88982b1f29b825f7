//! A page of the servers that fit a request, in the order in which they would be granted.
//!
//! That order moves with the load of each node, so a place in it is no use as a bookmark. But within a *shelf*,
//! the servers of one selector, cohort and node, it depends only on the servers themselves. So a
//! bookmark says how far each shelf has been shown, and any replica can go on from it.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use muster_fleet::Playability;
use muster_model::{Mark, Priority, Scheduling, Server, SortOrder, TallyKind, Text};
use serde::{Deserialize, Serialize};

use super::{Candidate, Index, Later};
use crate::{Budget, Ranking, Request};

/// The default is before the first page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Each list of shelves has been shown up to its standing, or with none, whole.
    shelves: Vec<(Option<Standing>, Vec<Shelf>)>,
}

/// A server's ranks by the request's priorities, and its name.
type Standing = (Vec<i128>, Text);
type Shelf = [u8; 6];

pub struct Page {
    pub servers: Vec<Arc<Server>>,
    /// `None` on the last page.
    pub next: Option<Bookmark>,
}

fn standing(ranking: &Ranking, server: &Server) -> Standing {
    (ranking.priorities.iter().map(|one| one.rank(server)).collect(), server.meta.name.clone())
}

impl Request {
    /// A random order cannot be paged. A priority that tells no servers apart makes it one by name.
    pub fn in_a_fixed_order(mut self) -> Self {
        if self.ranking.is_random() {
            self.ranking.priorities.push(Priority {
                kind: TallyKind::Counter,
                key: Text::default(),
                order: SortOrder::Ascending,
            });
        }
        self
    }
}

impl Index {
    /// `request` is [in a fixed order](Request::in_a_fixed_order). A page has at most `limit` servers, and ends
    /// when `has_room` refuses one.
    pub fn page(
        &mut self,
        request: &Request,
        draw: u64,
        (from, limit): (&Bookmark, usize),
        mut has_room: impl FnMut(&Server) -> bool,
        budget: &mut Budget,
    ) -> Result<Page, Later> {
        let marks = from
            .shelves
            .iter()
            .flat_map(|(upto, all)| all.iter().map(move |shelf| (*shelf, upto.as_ref())));
        let mut shown = HashMap::from_iter(marks);
        let search = self.search(request, draw, budget);
        let mut found = Vec::<(Playability, Shelf, Arc<Server>)>::new();
        for (position, selector) in request.selectors.iter().enumerate() {
            let wanted = (limit + 1)
                .saturating_sub(found.iter().filter(|one| one.0 == Playability::Fine).count());
            if wanted == 0 {
                break;
            }
            let route = self.prepare(&search, selector, budget)?;
            let is_earlier = |server: &Server| {
                let mut earlier = request.selectors[..position].iter();
                earlier.any(|other| {
                    self.candidate(&server.meta.uid, &search, other)
                        .is_some_and(|one| !one.tier.is_closed)
                })
            };
            let new = |Candidate { server, tier }| {
                let (shelf, can_play) = self.shelve(server, position, &request.ranking);
                let is_shown = shown.get(&shelf).is_some_and(|upto| {
                    upto.is_none_or(|upto| standing(&request.ranking, server) <= *upto)
                });
                (can_play && !is_shown && !is_earlier(server))
                    .then(|| (tier.playability, shelf, server.clone()))
            };
            let open =
                self.follow(route, &search, selector, 0).take_while(|one| !one.tier.is_closed);
            found.extend(open.filter_map(new).take(wanted));
        }
        found.sort_by_key(|(playability, ..)| *playability);
        let fitting = found.iter().take(limit).take_while(|(.., server)| has_room(server)).count();
        let (page, rest) = found.split_at(fitting.max(1).min(found.len()));
        let last = page
            .last()
            .filter(|_| !rest.is_empty())
            .map(|(.., last)| standing(&request.ranking, last));
        let next = last.as_ref().map(|last| {
            // A shelf that got beyond the page's last server was ahead of it in the order, and so is finished.
            shown.extend(page.iter().map(|(_, shelf, server)| {
                (*shelf, (standing(&request.ranking, server) <= *last).then_some(last))
            }));
            let mut shelves = BTreeMap::<_, Vec<Shelf>>::new();
            shown.iter().for_each(|(shelf, upto)| shelves.entry(*upto).or_default().push(*shelf));
            Bookmark {
                shelves: shelves.into_iter().map(|(upto, all)| (upto.cloned(), all)).collect(),
            }
        });
        Ok(Page { servers: page.iter().map(|(.., server)| server.clone()).collect(), next })
    }

    /// Also says whether the server can play.
    fn shelve(&self, server: &Server, selector: usize, ranking: &Ranking) -> (Shelf, bool) {
        let cohort = self.slots.get(&server.meta.uid).and_then(|slot| self.entries[*slot].cohort);
        let (fleet, build, playability) = self.cohorts.describe(cohort);
        let place = match ranking.scheduling {
            Scheduling::Packed => server.status.node_name.as_str(),
            Scheduling::Distributed => {
                ["fine", "draining", "silent node", "other"][(playability as usize).min(3)]
            }
        };
        let [a, b, c, d, e, f, ..] =
            (Mark::of(&[fleet, build, place]).bits() ^ selector as u64).to_le_bytes();
        ([a, b, c, d, e, f], playability.can_play())
    }
}
