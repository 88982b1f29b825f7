//! Bounds the writes in flight and, if asked, their rate.

use std::time::Duration;

use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

use crate::Settings;

pub(crate) struct Throttle {
    permits: Semaphore,
    rate: Option<Rate>,
}

struct Rate {
    interval: Duration,
    burst: Duration,
    /// When the writes admitted so far would end, had they come evenly.
    booked: Mutex<Instant>,
}

impl Throttle {
    pub fn new(settings: &Settings) -> Self {
        let rate = Duration::from_secs(1).checked_div(settings.api_server_qps).map(|interval| {
            let burst = match settings.api_server_qps_burst {
                0 => settings.api_server_qps,
                burst => burst,
            };
            Rate { interval, burst: interval * burst, booked: Mutex::new(Instant::now()) }
        });
        Self { permits: Semaphore::new(settings.max_concurrent_writes.get().into()), rate }
    }

    /// First come, first served. One that gives up waiting has used none of the rate.
    pub async fn acquire(&self) -> Option<SemaphorePermit<'_>> {
        let permit = self.permits.acquire().await.ok();
        if let Some(rate) = &self.rate {
            let mut booked = rate.booked.lock().await;
            let next = (*booked).max(Instant::now()) + rate.interval;
            if let Some(due) = next.checked_sub(rate.burst).filter(|due| *due > Instant::now()) {
                sleep_until(due).await;
            }
            *booked = next;
        }
        permit
    }
}
