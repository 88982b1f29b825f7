//! Leaves a busy server's game room to write.
//!
//! Agones' sidecar writes conditionally, and tries again twice a second. It loses whenever a grant
//! lands between its last news of the server and its own write. So a server whose grants have
//! filled much of the last second is left alone until the sidecar must have had a clear try.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use muster_model::{Server, State, Uid};

use crate::limits::LONGEST_REST;

const WINDOW: Duration = Duration::from_secs(1);
/// With less writing than this in a window, the sidecar wins about four tries in five.
const CROWDED: Duration = Duration::from_millis(100);
/// Fewer than these leave it gaps that are longer than a write, however slow writes are.
const MANY_WRITES: u32 = 5;
/// The sidecar's pause between two tries, and a margin.
const RETRY: Duration = Duration::from_millis(550);
/// The sidecar's news and its two tries each take about as long as a write.
const WRITES_PER_RETRY: u32 = 4;

pub(super) struct Rests {
    servers: HashMap<Uid, Stretch>,
    /// How long this replica's writes have been taking.
    write_time: Duration,
}

/// One window of a server's grants, and the rest after it.
struct Stretch {
    window_ends: Instant,
    writes: u32,
    writing: Duration,
    /// When the server will have been unchanged for long enough.
    clear_at: Instant,
}

impl Stretch {
    fn ends(&self) -> Instant {
        match self.writing < CROWDED || self.writes < MANY_WRITES {
            true => self.window_ends,
            false => self.clear_at.clamp(self.window_ends, self.window_ends + LONGEST_REST),
        }
    }
}

impl Default for Rests {
    fn default() -> Self {
        Self { servers: HashMap::default(), write_time: Duration::from_millis(5) }
    }
}

impl Rests {
    pub fn write_time(&self) -> Duration {
        self.write_time
    }

    pub fn time_write(&mut self, took: Duration) {
        // It rises sooner than it falls, since a replica that underrates it rests too little.
        let past = if took > self.write_time { 1 } else { 7 };
        self.write_time = (self.write_time * past + took.min(WINDOW)) / (past + 1);
    }

    /// A server's committed state has changed, by whoever's write.
    pub fn see(&mut self, old: &Server, new: &Server, now: Instant) {
        if !old.is(State::Allocated) {
            return;
        }
        let is_allocators = old.receipts.writes() != new.receipts.writes();
        let writing = if is_allocators { self.write_time } else { Duration::ZERO };
        let clear_at = now + RETRY + self.write_time * WRITES_PER_RETRY;
        match self.servers.get_mut(&new.meta.uid).filter(|stretch| now < stretch.ends()) {
            Some(stretch) => {
                stretch.writes += u32::from(is_allocators);
                stretch.writing += writing;
                stretch.clear_at = clear_at;
            }
            None if is_allocators => {
                if self.servers.len() == self.servers.capacity() {
                    self.servers.retain(|_, stretch| now < stretch.ends());
                    self.servers.reserve(self.servers.len());
                }
                let stretch = Stretch { window_ends: now + WINDOW, writes: 1, writing, clear_at };
                self.servers.insert(new.meta.uid.clone(), stretch);
            }
            None => {}
        }
    }

    /// When the server's rest ends, if it is resting.
    pub fn until(&self, server: &Uid, now: Instant) -> Option<Instant> {
        let stretch = self.servers.get(server)?;
        Some(stretch.ends()).filter(|ends| (stretch.window_ends..*ends).contains(&now))
    }
}
