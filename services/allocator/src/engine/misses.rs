//! The misses that the autoscaler has not been told of yet.

use std::sync::Arc;

use muster_selection::Request;

/// Of many, a sample stands for all.
#[derive(Default)]
pub(crate) struct Misses {
    pub sample: Vec<Arc<Request>>,
    pub count: u32,
}

impl Misses {
    const SAMPLE: usize = 32;

    /// Returns whether it is the first since the last report.
    pub(super) fn add(&mut self, request: &Arc<Request>) -> bool {
        self.count = self.count.saturating_add(1);
        if self.sample.len() < Self::SAMPLE {
            self.sample.push(request.clone());
        }
        self.count == 1
    }
}
