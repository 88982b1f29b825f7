//! The brake for games that stop reporting their players all at once.
//!
//! Matches end one by one. When many lose their players together, it is likelier that the reports
//! have broken. Those servers are spared for as long as they stay empty, and so is every other until
//! some game shows a new player.

use std::{collections::BTreeSet, time::Duration};

use muster_model::{Now, Uid};

use crate::clocks::Clocks;

const TOGETHER: Duration = Duration::from_secs(15);
/// They are many if they are at least this many, and at least as many as still show a player.
const MANY: usize = 3;

#[derive(Default)]
pub(crate) struct Emptied {
    spared: BTreeSet<Uid>,
    /// Whether no game has shown a new player since.
    is_silent: bool,
}

impl Emptied {
    /// `occupied` servers show a player. `is_inherited` if an earlier runner had stopped, whose
    /// servers are not known.
    pub fn review<'a>(
        &mut self,
        servers: impl Iterator<Item = &'a Clocks>,
        occupied: usize,
        is_inherited: bool,
        now: Now,
    ) {
        let empty = Vec::from_iter(servers.filter(|clocks| clocks.empty_for(now).is_some()));
        let uid = |clocks: &&Clocks| clocks.server.meta.uid.clone();
        let is_new = |clocks: &&&Clocks| {
            clocks.emptied_at.is_some_and(|at| now.instant - at < TOGETHER)
                && !self.spared.contains(&clocks.server.meta.uid)
        };
        let has_tripped = is_inherited || empty.iter().filter(is_new).count() >= occupied.max(MANY);
        self.is_silent |= has_tripped;
        let is_spared = |clocks: &&&Clocks| {
            is_inherited
                || (self.is_silent && clocks.emptied_at.is_some())
                || self.spared.contains(&clocks.server.meta.uid)
        };
        self.spared = empty.iter().filter(is_spared).map(uid).collect();
        self.is_silent &= !self.spared.is_empty();
    }

    /// A game that showed no player shows one.
    pub fn note_player(&mut self) {
        self.is_silent = false;
    }

    pub fn spares(&self, server: &Uid) -> bool {
        self.is_silent || self.spared.contains(server)
    }

    /// Whether it is one of those that emptied together.
    pub fn has(&self, server: &Uid) -> bool {
        self.spared.contains(server)
    }

    pub fn count(&self) -> u32 {
        self.spared.len() as u32
    }
}
