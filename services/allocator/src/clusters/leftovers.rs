//! What becomes of a grant that a cluster may have made without the caller being told.

use std::{sync::Arc, time::Instant};

use muster_placement::{Cleanup, Next, Released, Stranding};
use tokio::{sync::Semaphore, time::sleep};

use super::{destination::Destination, metrics};
use crate::{call::Call, outcome::Failure, spans::Span};

/// The bytes that requests which wait to be released may hold. Each counts as at least 4 KiB. Waiters
/// hang up in crowds, and must not use up the room of calls that were really lost.
static ROOM_FOR_LOST_CALLS: Semaphore = Semaphore::const_new(16 << 20);
static ROOM_FOR_ENDED_WAITS: Semaphore = Semaphore::const_new(16 << 20);

/// For a caller's own key, whose retry may be told of that very grant.
pub(super) fn leave(destination: &Destination, stranding: Stranding, call: &Call) {
    if stranding == Stranding::Possible {
        metrics::stranded(&destination.policy);
        let (cluster, key) =
            (destination.policy.cluster(), call.key.as_ref().map(|key| key.text.as_str()));
        tracing::warn!(%cluster, key, "a server may be stranded; it stays until its key is released, or a rule reclaims it");
    }
}

/// For a stand-in key.
pub(super) fn clean_up(destination: Destination, stranding: Stranding, call: Arc<Call>) {
    let room = match stranding {
        Stranding::Possible => &ROOM_FOR_LOST_CALLS,
        Stranding::Unlikely => &ROOM_FOR_ENDED_WAITS,
    };
    if stranding == Stranding::Possible {
        metrics::stranded(&destination.policy);
    }
    let size = (call.for_peers().map_or(0, |message| message.len()) * 4).max(4 << 10);
    let Ok(room) = room.try_acquire_many(size as u32) else {
        return give_up(&destination, "too many others wait to be released");
    };
    tokio::spawn(async move {
        let (_room, mut cleanup) = (room, Cleanup::new(stranding, Instant::now()));
        loop {
            match cleanup.step(release(&destination, &call).await, Instant::now()) {
                Next::TryAgain { after } => sleep(after).await,
                Next::Recovered => break,
                Next::NothingThere => return,
                Next::GiveUp => return give_up(&destination, "its cluster does not release it"),
            }
        }
        tracing::info!(cluster = %destination.policy.cluster(), "released a grant that nobody was told of");
        if stranding == Stranding::Unlikely {
            metrics::stranded(&destination.policy);
        }
        metrics::recovered(&destination.policy);
    });
}

fn give_up(destination: &Destination, why: &str) {
    tracing::warn!(cluster = %destination.policy.cluster(), why, "a server may be stranded; it stays until a rule reclaims it");
}

async fn release(destination: &Destination, call: &Call) -> Released {
    match destination.release(Call { wait_until: None, ..call.copy(Span::default()) }).await {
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
