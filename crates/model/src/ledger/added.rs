//! What one grant added. A replica may hold millions, so a seat's fits in place.

use smallvec::SmallVec;

use crate::Mark;

/// The number of marks in two bytes, each mark, and then each change as postcard writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Added(SmallVec<[u8; 16]>);

impl Default for Added {
    fn default() -> Self {
        Self::new([], [])
    }
}

impl Added {
    pub fn new(
        changes: impl IntoIterator<Item = i64>,
        marks: impl IntoIterator<Item = Mark>,
    ) -> Self {
        let mut bytes = SmallVec::from_slice(&[0; 2]);
        bytes.extend(marks.into_iter().take(u16::MAX.into()).flat_map(Mark::to_bytes));
        let count = ((bytes.len() - 2) / Mark::BYTES) as u16;
        bytes[..2].copy_from_slice(&count.to_le_bytes());
        for change in changes {
            bytes.extend_from_slice(postcard::to_slice(&change, &mut [0; 10]).unwrap_or_default());
        }
        bytes.shrink_to_fit();
        Self(bytes)
    }

    /// What it really did to each of the server's counters, in the order of their names.
    pub fn changes(&self) -> impl Iterator<Item = i64> {
        let mut rest = self.parts().1;
        std::iter::from_fn(move || {
            let change;
            (change, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(change)
        })
    }

    /// What is there because of this grant.
    pub fn marks(&self) -> impl ExactSizeIterator<Item = Mark> {
        self.parts().0.as_chunks().0.iter().copied().map(Mark::from_bytes)
    }

    pub fn keeping(&self, keep: impl Fn(&Mark) -> bool) -> Self {
        Self::new(self.changes(), self.marks().filter(keep))
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        let count = u16::from_le_bytes([self.0[0], self.0[1]]);
        self.0[2..].split_at(usize::from(count) * Mark::BYTES)
    }
}
