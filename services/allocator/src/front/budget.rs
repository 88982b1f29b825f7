//! Bounds the memory that requests in progress hold, waiters included.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::outcome::Failure;

const BUDGET: usize = 128 << 20;
/// Large requests stop here, so that the rest of the budget is always there for small ones.
const BUDGET_FOR_LARGE: usize = 64 << 20;
const LARGE: usize = 32 << 10;

/// A byte is held as it came, in the message, and in the valid request.
const COPIES: usize = 3;
/// What a label, a value or a selector takes beyond its text, in those last two together.
const BYTES_PER_PART: usize = 200;

#[derive(Default)]
pub(super) struct Budget(AtomicUsize);

/// One request's share of the budget, which is given back when this is dropped.
pub(super) struct Charge<'a> {
    budget: &'a Budget,
    cost: usize,
}

impl Budget {
    pub fn charge(&self) -> Charge<'_> {
        Charge { budget: self, cost: 0 }
    }
}

impl Charge<'_> {
    /// Raises the charge to that of a body of this many bytes and parts.
    pub fn cover(&mut self, bytes: usize, parts: usize) -> Result<(), Failure> {
        let cost = bytes * COPIES + parts * BYTES_PER_PART;
        let Some(more) = cost.checked_sub(self.cost).filter(|more| *more > 0) else {
            return Ok(());
        };
        let limit = if cost > LARGE { BUDGET_FOR_LARGE } else { BUDGET };
        let add = |used: usize| Some(used + more).filter(|used| *used <= limit);
        self.budget.0.try_update(Relaxed, Relaxed, add).map_err(|_| {
            let limit = limit >> 20;
            Failure::Unavailable(format!("overloaded: requests in progress hold {limit} MiB"))
        })?;
        self.cost = cost;
        Ok(())
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.cost, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_requests_leave_room_for_small_ones_and_all_is_given_back() {
        let budget = Budget::default();
        let fill = |bytes, parts| {
            let admit = || {
                let mut charge = budget.charge();
                charge.cover(bytes, parts).ok().map(|()| charge)
            };
            Vec::from_iter(std::iter::from_fn(admit))
        };
        let (large, small) = (fill(1 << 20, 0), fill(300, 12));
        assert_eq!((large.len(), small.len()), (21, 20_653));
        drop((large, small));
        assert_eq!(fill(40_000, 5000).len(), 59);
    }
}
