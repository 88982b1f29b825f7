//! What this replica has seen of games' silence. What lasts is in the rule's status and on the servers.

use std::{collections::BTreeMap, time::Instant};

use foldhash::HashSet;
use muster_model::{Name, Server, Text, Uid, rule::Acknowledge};

use crate::{
    limits::SILENT_NODE_LIFE,
    next::{News, Next},
};

const MOST_FLEETS: usize = 4096;

#[derive(Default)]
pub(super) struct Games {
    /// The Fleets that have let their time pass with this annotation.
    mute: HashSet<(Name, Text)>,
    /// Each with its node, and until when it counts.
    silent: BTreeMap<Uid, (Text, Instant)>,
}

impl Games {
    pub fn is_mute(&self, server: &Server, rule: &Acknowledge) -> bool {
        self.mute.contains(&(server.group(), rule.name().into()))
    }

    pub fn note_mute(&mut self, server: &Server, rule: &Acknowledge) {
        if self.mute.len() > MOST_FLEETS {
            self.mute.clear();
        }
        self.mute.insert((server.group(), rule.name().into()));
    }

    pub fn see(&mut self, old: Option<&Server>, new: &Server, rule: &Acknowledge) -> Option<Next> {
        let is_new = old.is_none_or(|old| rule.text_on(old) != rule.text_on(new));
        rule.latest_on(new).filter(|_| is_new)?;
        self.mute.remove(&(new.group(), rule.name().into()));
        self.silent.remove(&new.meta.uid).map(|_| self.news())
    }

    pub fn note_silent(&mut self, server: &Server, now: Instant) -> Next {
        let node = server.status.node_name.clone();
        self.silent.insert(server.meta.uid.clone(), (node, now + SILENT_NODE_LIFE));
        self.news()
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.silent.values().map(|(_, until)| *until).min()
    }

    pub fn tick(&mut self, now: Instant) -> Option<Next> {
        let ended = self.silent.extract_if(.., |_, (_, until)| *until <= now).count();
        (ended > 0).then(|| self.news())
    }

    fn news(&self) -> Next {
        Next::News(News::SilentNodes(self.silent.values().map(|(node, _)| node.clone()).collect()))
    }
}
