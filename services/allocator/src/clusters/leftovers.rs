//! What becomes of a grant that a cluster may have made without the caller being told.

use std::{sync::Arc, time::Instant};

use muster_placement::{Cleanup, Doubt, Next, Released};
use tokio::{sync::Semaphore, time::sleep};

use super::{metrics, reach::Reach};
use crate::{call::Call, outcome::Failure, spans::Span};

/// The bytes that requests which wait to be released may hold. Each counts as at least 4 KiB. Waiters
/// hang up in crowds, and must not use up the room of calls that were really lost.
static ROOM_FOR_LOST_CALLS: Semaphore = Semaphore::const_new(16 << 20);
static ROOM_FOR_ENDED_WAITS: Semaphore = Semaphore::const_new(16 << 20);

/// For a caller's own key, whose retry may be told of that very grant.
pub(super) fn leave(reach: &Reach, doubt: Doubt, call: &Call) {
    if doubt == Doubt::Real {
        metrics::stranded(&reach.policy);
        let (cluster, key) =
            (reach.policy.cluster(), call.key.as_ref().map(|key| key.text.as_str()));
        tracing::warn!(%cluster, key, "a server may be stranded; it stays until its key is released, or a rule reclaims it");
    }
}

/// For a stand-in key.
pub(super) fn clean_up(reach: Reach, doubt: Doubt, call: Arc<Call>) {
    let room = match doubt {
        Doubt::Real => &ROOM_FOR_LOST_CALLS,
        Doubt::Slight => &ROOM_FOR_ENDED_WAITS,
    };
    if doubt == Doubt::Real {
        metrics::stranded(&reach.policy);
    }
    let size = (call.for_peers().map_or(0, |message| message.len()) * 4).max(4 << 10);
    let Ok(room) = room.try_acquire_many(size as u32) else {
        return give_up(&reach, "too many others wait to be released");
    };
    tokio::spawn(async move {
        let (_room, mut cleanup) = (room, Cleanup::new(doubt, Instant::now()));
        loop {
            match cleanup.step(release(&reach, &call).await, Instant::now()) {
                Next::TryAgain { after } => sleep(after).await,
                Next::Recovered => break,
                Next::NothingThere => return,
                Next::GiveUp => return give_up(&reach, "its cluster does not release it"),
            }
        }
        tracing::info!(cluster = %reach.policy.cluster(), "released a grant that nobody was told of");
        if doubt == Doubt::Slight {
            metrics::stranded(&reach.policy);
        }
        metrics::recovered(&reach.policy);
    });
}

fn give_up(reach: &Reach, why: &str) {
    tracing::warn!(cluster = %reach.policy.cluster(), why, "a server may be stranded; it stays until a rule reclaims it");
}

async fn release(reach: &Reach, call: &Call) -> Released {
    match reach.release(Call { wait_until: None, ..call.copy(Span::default()) }).await {
        Ok(_) => Released::Yes,
        Err(Failure::UnknownKey) => Released::UnknownKey,
        Err(
            Failure::Unavailable(_)
            | Failure::InDoubt(_)
            | Failure::Contention(_)
            | Failure::Elsewhere,
        ) => Released::Unanswered,
        Err(_) => Released::Refused,
    }
}
