//! Which builds acknowledge their grants, and which games have lately failed to.

use std::{collections::BTreeMap, time::Instant};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use muster_model::{Name, Server, Text, Uid, rule::Acknowledge};
use muster_selection::Silent;

use crate::{
    lanes::Record,
    limits::SILENT_NODE_LIFE,
    next::{News, Next},
};

const MOST_BUILDS: usize = 4096;

#[derive(Default)]
pub(super) struct Games {
    records: IndexMap<Build, Record, RandomState>,
    /// Each with its node, and until when it counts.
    silent: BTreeMap<Uid, (Text, Instant)>,
}

/// What it has shown of one annotation says nothing of another.
#[derive(PartialEq, Eq, Hash)]
struct Build {
    fleet: Name,
    set: Option<Text>,
    annotation: Text,
}

impl Build {
    fn of(server: &Server, rule: &Acknowledge) -> Self {
        Self { fleet: server.group(), set: server.build().cloned(), annotation: rule.name().into() }
    }
}

impl Games {
    pub fn record_of(&self, server: &Server, rule: &Acknowledge) -> Record {
        self.records.get(&Build::of(server, rule)).copied().unwrap_or(Record::Untried)
    }

    fn set_record(&mut self, server: &Server, rule: &Acknowledge, record: Record) {
        if self.records.len() > MOST_BUILDS {
            self.records.drain(..MOST_BUILDS / 4);
        }
        self.records.insert(Build::of(server, rule), record);
    }

    /// Whether a missing acknowledgement was never given, and has not merely been overwritten or renamed.
    pub fn shows_silence(&self, server: &Server, rule: &Acknowledge) -> bool {
        self.record_of(server, rule) == Record::Acknowledges
            && (rule.text_on(server).is_none() || rule.latest_on(server).is_some())
    }

    pub fn note_mute(&mut self, server: &Server, rule: &Acknowledge) {
        if self.record_of(server, rule) == Record::Untried {
            self.set_record(server, rule, Record::Mute);
        }
    }

    pub fn see(&mut self, old: Option<&Server>, new: &Server, rule: &Acknowledge) -> Option<Next> {
        let is_new = old.is_none_or(|old| rule.text_on(old) != rule.text_on(new));
        rule.latest_on(new).filter(|_| is_new)?;
        self.set_record(new, rule, Record::Acknowledges);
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
        let servers = self.silent.keys().cloned().collect();
        let nodes = self.silent.values().map(|(node, _)| node.clone()).collect();
        Next::News(News::Silent(Silent { servers, nodes }))
    }
}
