//! How much one process may ask of the API server at a time.
//!
//! Priority and fairness queues a client's calls in the order in which they come. So a crowd of calls
//! that can wait must wait here, or it would hold up those that cannot. The Lease and the watches take
//! no turn.

use std::{num::NonZeroU32, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, clock::Clock};
use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{sleep, timeout},
};

use crate::{Error, Urgency};

/// A decision that has waited this long is out of date, and is made again.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct WriteRate {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

/// Each urgency has places of its own, so none waits behind another's crowd, and none is shut out.
pub(super) struct Budget {
    growth: Semaphore,
    removals: Semaphore,
    reports: Semaphore,
    /// The lock keeps those who wait for it in order.
    rate: Option<Mutex<DefaultDirectRateLimiter>>,
}

/// The call may be made while this is held.
pub(super) type Turn<'a> = Option<SemaphorePermit<'a>>;

impl Budget {
    pub fn new(rate: Option<WriteRate>) -> Self {
        let quota = rate.map(|rate| Quota::per_second(rate.per_second).allow_burst(rate.burst));
        Self {
            growth: Semaphore::new(16),
            removals: Semaphore::new(4),
            reports: Semaphore::new(4),
            rate: quota.map(DefaultDirectRateLimiter::direct).map(Mutex::new),
        }
    }

    pub async fn turn_to_read(&self, urgency: Urgency) -> Result<Turn<'_>, Error> {
        let places = match urgency {
            // The desk bounds these itself, since it also decides their order.
            Urgency::Grant => return Ok(None),
            Urgency::Report => return Ok(self.reports.acquire().await.ok()),
            Urgency::Growth => &self.growth,
            Urgency::Removal => &self.removals,
        };
        timeout(PATIENCE, places.acquire()).await.map(Result::ok).map_err(|_| Error::Crowded)
    }

    pub async fn turn_to_write(&self, urgency: Urgency) -> Result<Turn<'_>, Error> {
        let turn = self.turn_to_read(urgency).await?;
        match &self.rate {
            None => {}
            // It takes only what is left over.
            Some(rate) if urgency == Urgency::Report => {
                while !rate.try_lock().is_ok_and(|rate| rate.check().is_ok()) {
                    sleep(Duration::from_millis(20)).await;
                }
            }
            Some(rate) => {
                let rate = rate.lock().await;
                while let Err(early) = rate.check() {
                    sleep(early.wait_time_from(rate.clock().now())).await;
                }
            }
        }
        Ok(turn)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_crowd_of_one_urgency_holds_up_no_other() {
        let budget = Budget::new(None);
        let take_all = |urgency| {
            let turns = std::iter::from_fn(|| budget.turn_to_write(urgency).now_or_never());
            Vec::from_iter(turns.take(50))
        };
        let held =
            [Urgency::Report, Urgency::Removal, Urgency::Growth, Urgency::Grant].map(take_all);
        assert_eq!(held.each_ref().map(Vec::len), [4, 4, 16, 50]);
        assert_eq!(budget.turn_to_write(Urgency::Removal).await.err(), Some(Error::Crowded));
    }
}
