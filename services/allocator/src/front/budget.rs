//! Bounds the memory that requests in progress hold, waiters included.

use std::sync::Arc;

use http::HeaderMap;

use super::headers::preferences;
use crate::{
    clients::{Draw, Held, Over},
    outcome::Failure,
};

const BUDGET: usize = 128 << 20;
/// Requests that may wait stop here, and large ones there, so that others still get through.
const BUDGET_FOR_WAITERS: usize = 96 << 20;
const BUDGET_FOR_LARGE: usize = 64 << 20;
const LARGE: usize = 32 << 10;

/// What a request takes whatever its size: its task, its stream and its ticket.
const BYTES_PER_REQUEST: usize = 4 << 10;
/// A header's place in the map.
const BYTES_PER_HEADER: usize = 100;
/// A byte of the body is held as it came, in the message, and in the valid request.
const COPIES: usize = 3;
/// What a label, a value or a selector takes beyond its text, in those last two together.
const BYTES_PER_PART: usize = 200;

#[derive(Default)]
pub(super) struct Budget(Held);

/// One request's part of the budget, which is given back when this is dropped.
pub(super) struct Charge<'a> {
    draw: Draw<'a>,
    /// The cost without the body.
    base: usize,
    may_wait: bool,
    cost: usize,
}

impl Budget {
    /// `by_client` is what the caller holds already, if there is a list of clients.
    pub fn charge(&self, headers: &HeaderMap, by_client: Option<Arc<Held>>) -> Charge<'_> {
        let sizes = headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        let base = BYTES_PER_REQUEST + headers.len() * BYTES_PER_HEADER + sizes.sum::<usize>();
        let may_wait = preferences(headers).is_ok_and(|preferences| preferences.wait.is_some());
        Charge { draw: Draw::new(&self.0, by_client), base, may_wait, cost: 0 }
    }
}

impl Charge<'_> {
    /// Raises the charge to that of a body of this many bytes and parts.
    pub fn cover(&mut self, bytes: usize, parts: usize) -> Result<(), Failure> {
        let cost = self.base + bytes * COPIES + parts * BYTES_PER_PART;
        if cost > self.cost { self.raise_to(cost) } else { Ok(()) }
    }

    /// For a request that asks to wait in its body, which is kept until it is answered.
    pub fn cover_waiting(&mut self) -> Result<(), Failure> {
        self.may_wait = true;
        self.raise_to(self.cost + BYTES_PER_HEADER)
    }

    fn raise_to(&mut self, cost: usize) -> Result<(), Failure> {
        let limit = match (cost > LARGE, self.may_wait) {
            (true, _) => BUDGET_FOR_LARGE,
            (false, true) => BUDGET_FOR_WAITERS,
            (false, false) => BUDGET,
        };
        self.draw.raise_to(cost, limit).map_err(|over| match over {
            Over::Limit => Failure::Unavailable(format!(
                "overloaded: requests in progress hold {} MiB",
                limit >> 20
            )),
            Over::Share => Failure::Limited(
                "this client is over its share of the memory for requests in progress".into(),
            ),
        })?;
        self.cost = cost;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill<'a>(budget: &'a Budget, header: (&str, &str), bytes: usize) -> Vec<Charge<'a>> {
        let headers =
            HeaderMap::from_iter([(header.0.parse().unwrap(), header.1.parse().unwrap())]);
        let admit = || {
            let mut charge = budget.charge(&headers, None);
            charge.cover(bytes, 12).ok().map(|()| charge)
        };
        std::iter::from_fn(admit).collect()
    }

    #[test]
    fn large_and_waiting_requests_leave_room_for_others_and_all_is_given_back() {
        let budget = Budget::default();
        let large = fill(&budget, ("a", "b"), 1 << 20);
        let waiting = fill(&budget, ("prefer", "wait=9"), 300);
        let small = fill(&budget, ("a", "b"), 300);
        assert_eq!(large.len(), 21);
        assert!(waiting.len() > 4000 && small.len() > 4000);
        drop((large, waiting, small));
        assert!(fill(&budget, ("prefer", "wait=9"), 300).len() > 10_000);
    }

    #[test]
    fn headers_are_charged() {
        let budget = Budget::default();
        assert_eq!(fill(&budget, ("a", &"b".repeat(60_000)), 0).len(), 1007);
    }
}
