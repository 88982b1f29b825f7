//! The sizes that a scaler has written: which the watch has yet to show, which failed, and which
//! somebody else has undone.

use std::time::{Duration, Instant};

use muster_model::{Backoff, Fleet, Text, Version};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(30));
/// GitOps tools sync every few minutes, so changes this close together are a habit.
const HABIT: Duration = Duration::from_secs(3600);
const WARN_EVERY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Writes {
    /// The newest size that is known, from the watch or from a write.
    known: Option<Size>,
    /// The version that the watch last showed.
    watched: Version,
    /// Sizes that were sent and never confirmed, any of which may still land.
    doubtful: Vec<i32>,
    failure: Option<FailedWrite>,
    overwrites: Option<Overwrites>,
    /// When the size was last changed by somebody else.
    overwritten_at: Option<Instant>,
    warned_at: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Size {
    replicas: i32,
    version: Version,
}

#[derive(Clone)]
pub(super) struct FailedWrite {
    pub why: String,
    pub retry_at: Instant,
    backoff: Backoff,
}

/// Another writer's changes to the size, when it makes them again and again.
#[derive(Clone, Debug, PartialEq)]
pub struct Overwrites {
    /// Its field manager, if the Fleet shows one.
    pub manager: Option<Text>,
    pub size: i32,
}

impl Writes {
    /// The Fleet's size, counting a write that `fleet` does not show yet.
    pub fn size_of(&mut self, fleet: &Fleet, now: Instant) -> i32 {
        // The cluster was restored, and what was written before is gone.
        if fleet.meta.version < self.watched {
            *self = Self::default();
        }
        self.watched = fleet.meta.version;
        match self.known {
            Some(known) if known.version > fleet.meta.version => return known.replicas,
            Some(known) if known.replicas != fleet.replicas => self.changed(fleet, now),
            _ => {}
        }
        self.known = Some(Size { replicas: fleet.replicas, version: fleet.meta.version });
        fleet.replicas
    }

    fn changed(&mut self, fleet: &Fleet, now: Instant) {
        if self.doubtful.contains(&fleet.replicas) {
            self.doubtful.retain(|size| *size != fleet.replicas);
            return;
        }
        if self.overwritten_at.replace(now).is_some_and(|before| now - before < HABIT) {
            self.overwrites =
                Some(Overwrites { manager: fleet.sized_by.clone(), size: fleet.replicas });
        }
    }

    /// Overwrites that are worth a warning now that they are being undone.
    pub fn take_overwrites(&mut self, now: Instant) -> Option<Overwrites> {
        let overwrites = self.overwrites.take()?;
        if self.warned_at.is_some_and(|warned| now - warned < WARN_EVERY) {
            return None;
        }
        self.warned_at = Some(now);
        Some(overwrites)
    }

    /// When the true size may differ from the known one, what looks like growth may be a shrink.
    /// So the write must name the version that it saw.
    pub fn condition(&self, is_fresh: bool) -> Option<Version> {
        let is_sure = is_fresh && self.doubtful.is_empty();
        self.known.filter(|_| !is_sure).map(|known| known.version)
    }

    pub fn finish(&mut self, Resize { from, to, .. }: Resize, written: Written, now: Instant) {
        let error = match written {
            Written::Stored(version) => {
                self.known = Some(Size { replicas: to, version });
                self.doubtful.clear();
                self.failure = None;
                return;
            }
            Written::Deferred => return,
            Written::Refused(error) => error,
            Written::Unknown(error) => {
                if !self.doubtful.contains(&to) {
                    self.doubtful.push(to);
                }
                error
            }
        };
        let mut backoff = self.failure.as_ref().map_or(BACKOFF, |failure| failure.backoff);
        self.failure = Some(FailedWrite {
            why: format!("cannot scale from {from} to {to}: {error}"),
            retry_at: now + backoff.fail(),
            backoff,
        });
    }

    pub fn failure(&self) -> Option<&FailedWrite> {
        self.failure.as_ref()
    }

    pub fn forget_failure(&mut self) {
        self.failure = None;
    }

    /// The scaler is not setting the size, so others are free to.
    pub fn let_go(&mut self) {
        self.overwrites = None;
        self.overwritten_at = None;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize {
    pub from: i32,
    pub to: i32,
    /// The version that the Fleet must still have.
    pub only_if: Option<Version>,
}

pub enum Written {
    Stored(Version),
    /// Other writes were ahead of it, so it was not sent. The next step decides anew.
    Deferred,
    /// The size is certainly as it was.
    Refused(String),
    /// The write may have landed, or may yet.
    Unknown(String),
}
