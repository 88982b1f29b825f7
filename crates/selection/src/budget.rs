//! How much searching may be done at once, so that one request cannot hold up the others.

/// In units of about one look at a server with a plain selector.
pub(crate) const SLICE: usize = 16_384;

pub struct Budget {
    left: usize,
    may_build: bool,
}

impl Budget {
    /// A few milliseconds' worth.
    pub fn slice() -> Self {
        Self { left: SLICE, may_build: true }
    }

    /// Only what needs no search.
    pub fn none() -> Self {
        Self { left: 0, may_build: false }
    }

    pub fn is_spent(&self) -> bool {
        self.left == 0
    }

    /// Returns whether anything was left. The last piece of work may cost more than that.
    pub fn spend(&mut self, cost: usize) -> bool {
        let had_some = !self.is_spent();
        self.left = self.left.saturating_sub(cost);
        had_some
    }

    /// Whether a view may be begun, to be filled from later budgets.
    pub(crate) fn may_build(&self) -> bool {
        self.may_build
    }
}
