//! Says why a server is not getting to Ready, and when it has stopped being healthy.

use std::{process::ExitStatus, sync::Arc, time::Duration};

use muster_model::{Server, State, Uid};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{manifest::Health, sdk::Sidecar, store::Store};

/// A step on the way to Ready that has not ended by now is reported.
const SLOW_START: Duration = Duration::from_secs(5);

pub(super) struct Checks {
    store: Arc<Store>,
    uid: Uid,
    /// How often the game has been restarted, and how it last ended.
    restarts: Mutex<Option<(u32, ExitStatus)>>,
}

impl Checks {
    pub fn new(store: Arc<Store>, uid: Uid) -> Self {
        Self { store, uid, restarts: Mutex::default() }
    }

    /// Reports `why` if the server is still in `state` after a while.
    pub async fn expect_to_leave(&self, state: State, why: &str) {
        sleep(SLOW_START).await;
        let why = self.with_restarts(why);
        if let Some(server) = self.note(state, &why) {
            tracing::warn!("{} is still {state}: {why}", server.meta.name);
        }
    }

    pub fn game_restarts(&self, exit: ExitStatus) {
        let mut restarts = self.restarts.lock();
        *restarts = Some((restarts.map_or(1, |(count, _)| count + 1), exit));
        drop(restarts);
        self.note(State::Scheduled, &self.with_restarts(NOT_READY));
    }

    /// Returns, with the reason, when the game has gone too long without calling Health.
    pub async fn unhealthy(&self, health: Health, sidecar: &Sidecar) -> String {
        if health.disabled {
            return std::future::pending().await;
        }
        let checks_from = Instant::now() + Duration::from_secs(health.initial_delay_seconds.into());
        let deadline = || {
            sidecar.last_health().map_or(checks_from, |at| at.max(checks_from)) + health.patience()
        };
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
        let what = if sidecar.last_health().is_some() { "stopped calling" } else { "never called" };
        let (checks, period) = (health.failure_threshold, health.period_seconds);
        self.with_restarts(&format!("the game {what} Health ({checks} checks, {period}s apart)"))
    }

    /// A game that keeps crashing makes no calls, and the crash is the better clue.
    fn with_restarts(&self, why: &str) -> String {
        match *self.restarts.lock() {
            Some((count, exit)) => {
                format!("{why}; it ended with {exit}, and is on restart {count}")
            }
            None => why.to_owned(),
        }
    }

    fn note(&self, state: State, why: &str) -> Option<Arc<Server>> {
        let note = |server: &mut Server| {
            (server.status.state == state)
                .then(|| server.status.reason = Some(why.into()))
                .ok_or(())
        };
        self.store.servers.update(&self.uid, note)?.ok()
    }
}

pub(super) const NOT_READY: &str = "the game has not called Ready";
