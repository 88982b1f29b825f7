//! How long the desk waits for each thing. Those that depend on each other are asserted to fit.

use std::time::Duration;

use muster_model::{Backoff, rule::Acknowledge};

/// How often tickets in lanes and behind keys are checked for having expired or left.
pub const SWEEP_EVERY: Duration = Duration::from_millis(500);

/// A request that would queue for longer takes another server, if one will do.
pub const LONGEST_QUEUE: Duration = Duration::from_millis(250);
/// A request whose write has not started by this age is turned away.
pub const QUEUE_LIMIT: Duration = Duration::from_secs(10);
/// A request that has lost this many races gives up at this age, so that its 409 comes within 5 s.
/// The count keeps a slow API server from looking like contention.
pub const MOST_LOSSES: u32 = 4;
pub const CONTENTION_LIMIT: Duration = Duration::from_secs(4);
/// For this long a request takes turns with other writers on its best selector's servers. After
/// that it also considers its later selectors, so that a busier writer cannot starve it.
pub const FIRST_SELECTOR_ONLY: Duration = Duration::from_secs(1);
/// How long a request keeps trying an API server that turns it away.
pub const BUSY_LIMIT: Duration = Duration::from_secs(3);
/// A healthy API server commits well within this.
pub const STALL: Duration = Duration::from_secs(2);
const _: () = assert!(rising(&[FIRST_SELECTOR_ONLY, CONTENTION_LIMIT, QUEUE_LIMIT]));
const _: () = assert!(rising(&[LAST_BACKOFF, LONGEST_REST, STALL, BUSY_LIMIT, QUEUE_LIMIT]));

pub const BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), LAST_BACKOFF);
pub const LAST_BACKOFF: Duration = Duration::from_secs(1);

/// A busy server is left to its game for this long. That may have a second thing to write, which the first made it lose.
pub const LONGEST_REST: Duration = Duration::from_millis(1300);

/// How long the watch has to show what a write conflicted with, before the server is read.
pub const WATCH_GRACE: Duration = Duration::from_millis(100);
/// A read after a conflict is a shortcut, and must not eat the time for other servers.
pub const READ_LIMIT: Duration = Duration::from_millis(500);
/// A server that nobody is waiting for is left to the watch this long, which costs no read.
pub const LONGEST_HOLD: Duration = Duration::from_secs(5);
const _: () = assert!(rising(&[WATCH_GRACE, READ_LIMIT, FIRST_SELECTOR_ONLY]));

/// How long a write whose reply was lost is pursued before its callers get 504.
pub const SETTLE_LIMIT: Duration = Duration::from_secs(10);
/// How long a ticket waits for the watch to show its key's grant.
pub const WATCH_LIMIT: Duration = Duration::from_secs(4);
/// How long a call waits for other attempts with its key, beyond its own wait.
pub const KEY_LIMIT: Duration = Duration::from_secs(15);
/// A duplicate grant is left to its writer for this long, in which that may have died.
pub const WRITERS_TURN: Duration = Duration::from_secs(1);
pub const TAKE_BACK_AGAIN: Duration = Duration::from_secs(5);
const _: () = assert!(rising(&[WRITERS_TURN, WATCH_LIMIT, SETTLE_LIMIT, KEY_LIMIT]));
/// How often a waiter looks again at servers that had no room for its key.
pub const KEY_ROOM_CHECK: Duration = Duration::from_secs(1);

/// A request that has been admitted and is not waiting is answered within this.
pub const LONGEST_ANSWER: Duration =
    QUEUE_LIMIT.saturating_add(SETTLE_LIMIT).saturating_add(WATCH_LIMIT);

/// How long a release of a key that is not known waits for the watch to show its grant.
pub const RELEASE_GRACE: Duration = Duration::from_millis(500);
/// Nobody is waiting for a grant to be undone, so that outlasts an overload.
pub const UNDO_LIMIT: Duration = Duration::from_secs(120);
/// A key that has ended is remembered at least this long after its server has forgotten it, or is gone.
pub const RELEASE_LIFE: Duration = Duration::from_secs(15 * 60);

/// A request gives up after this many servers that did not acknowledge it.
pub const MOST_SILENCES: u8 = 3;
/// The most of a caller's deadline that is kept for taking a silent grant back.
pub const TIME_TO_TAKE_BACK: Duration = Duration::from_secs(1);
/// By then Kubernetes has marked a dead node, which takes it about 50 s.
pub const SILENT_NODE_LIFE: Duration = Duration::from_secs(90);
/// Past its time to acknowledge, a grant may be taken back for this long. After twice as long, it
/// counts as told.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const _: () =
    assert!(rising(&[Acknowledge::MOST_EXTRA.saturating_add(WRITERS_TURN), SILENCE_LIMIT]));
/// How long a lookup of a key that is not known waits for the watch.
pub const LOOKUP_GRACE: Duration = Duration::from_millis(250);

const fn rising(durations: &[Duration]) -> bool {
    match durations {
        [first, second, ..] if first.as_nanos() >= second.as_nanos() => false,
        [_, rest @ ..] => rising(rest),
        [] => true,
    }
}
