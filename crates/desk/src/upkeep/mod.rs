//! What a FleetRule does to its servers unasked: retiring them from draining nodes, and reclaiming
//! abandoned servers and seats.
//!
//! A [`Keeper`] is told of every change to one Fleet's servers, and now and then makes a [`Plan`].
//! Its status is stored first, conditionally, and only then are its chores done, each conditionally.
//! All its clocks start when it does, so a new one may act later than the old would have, never sooner.

mod clocks;
mod pace;
mod reclaim;
mod retire;
mod status;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use clocks::Clocks;
use muster_model::{
    Fleet, Now, Server, State, Text, Uid,
    rule::{FleetTerms, Reclaim, Rule, RuleStatus},
};
use pace::Pace;
use retire::Replacements;
pub use status::{Notice, inactive_status, notices};

pub struct Keeper {
    reclaim: Reclaim,
    servers: BTreeMap<Uid, Clocks>,
    /// The builds that have been seen to report a player.
    reporting: BTreeSet<Text>,
    pace: Pace,
    replacements: Replacements,
    totals: Totals,
    gaps: Option<u64>,
}

/// What a keeper goes by, beside its servers.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    pub rule: &'a Rule,
    pub terms: &'a FleetTerms,
    pub fleet: Option<&'a Fleet>,
    /// What is wrong with the watches of servers, Fleets and rules.
    pub stale: Option<&'a str>,
    /// It changes whenever the watch of servers may have skipped some of their states.
    pub gaps: u64,
    pub nodes_unknown: Option<&'a str>,
    pub builds_unknown: Option<&'a str>,
}

pub struct Plan {
    pub status: RuleStatus,
    pub chores: Vec<Chore>,
    /// What a dry run would do, each only the first time.
    pub rehearsed: Vec<Chore>,
}

/// One conditional write.
#[derive(Clone, Debug)]
pub struct Chore {
    pub before: Arc<Server>,
    pub after: Arc<Server>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Draining,
    Empty,
    MaxAge,
    /// So many seats whose players never came, or left.
    Seats(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Done {
    Yes,
    No,
    Maybe,
}

#[derive(Default)]
struct Totals {
    retired: u64,
    reclaimed: u64,
    freed: u64,
}

impl Keeper {
    /// It serves only while the rule's spec stays as it is.
    pub fn new(rule: &Rule, servers: Vec<Arc<Server>>, now: Now) -> Self {
        let RuleStatus { retired_servers, reclaimed_servers, freed_seats, .. } = rule.status;
        let mut keeper = Self {
            reclaim: rule.spec.reclaim.clone().unwrap_or_default(),
            servers: BTreeMap::new(),
            reporting: BTreeSet::new(),
            gaps: None,
            pace: Pace::default(),
            replacements: Replacements::default(),
            totals: Totals {
                retired: retired_servers,
                reclaimed: reclaimed_servers,
                freed: freed_seats,
            },
        };
        servers.into_iter().for_each(|server| keeper.see(server, now));
        keeper
    }

    pub fn see(&mut self, server: Arc<Server>, now: Now) {
        let occupancy = self.reclaim.occupancy.as_ref();
        if occupancy.is_some_and(|occupancy| occupancy.shows_a_player(&server) == Some(true))
            && server.is(State::Allocated)
        {
            self.reporting.insert(build_of(&server));
        }
        let old = self.servers.remove(&server.meta.uid);
        let clocks = match old {
            Some(old) if old.server.meta.version >= server.meta.version => old,
            old => {
                self.replacements.see(old.as_ref().map(|old| &*old.server), &server);
                Clocks::after(old, server, &self.reclaim, now)
            }
        };
        self.servers.insert(clocks.server.meta.uid.clone(), clocks);
    }

    /// The server is gone, or is in another Fleet.
    pub fn forget(&mut self, uid: &Uid) {
        self.servers.remove(uid);
    }

    /// Tell [`Self::finished`] of each of its chores, before the next plan.
    pub fn plan(&mut self, outlook: Outlook, now: Now) -> Plan {
        let has_gap = self.gaps.replace(outlook.gaps).is_some_and(|gaps| gaps != outlook.gaps);
        if has_gap || outlook.stale.is_some() {
            self.servers.values_mut().for_each(|clocks| clocks.restart(now));
        }
        self.recall(&outlook, now);
        let retiring = self.retire(&outlook);
        let reclaiming = self.reclaim(&outlook, now);
        let status = self.status(&outlook, &retiring, &reclaiming, now);
        let chores = [retiring.chores, reclaiming.chores].concat();
        Plan { status, chores, rehearsed: reclaiming.rehearsed }
    }

    pub fn finished(&mut self, Chore { before, cause, .. }: &Chore, done: Done) {
        match (cause, done) {
            (Cause::Draining, Done::Yes) => self.totals.retired += 1,
            (Cause::Draining, Done::No) => self.replacements.cancel_one(),
            (Cause::Empty | Cause::MaxAge, Done::Yes) => self.totals.reclaimed += 1,
            (Cause::Empty | Cause::MaxAge, Done::No) => self.pace.give_one_back(),
            (Cause::Seats(seats), Done::Yes) => self.totals.freed += u64::from(*seats),
            (Cause::Draining, Done::Maybe) => self.replacements.is_in_doubt = true,
            _ => {}
        }
        if let Some(clocks) = self.servers.get_mut(&before.meta.uid) {
            clocks.is_outdated |=
                done == Done::Yes && clocks.server.meta.version == before.meta.version;
        }
    }

    /// Takes in what an earlier keeper stored, and drops the builds that have ended.
    fn recall(&mut self, Outlook { rule, terms, .. }: &Outlook, now: Now) {
        self.pace.recall(&rule.status.recent_reclaims, now);
        if rule.status.occupancy == self.occupancy() {
            self.reporting.extend(rule.status.reporting_builds.iter().cloned());
        }
        if self.reporting.len() > MOST_BUILDS {
            let live: BTreeSet<_> = self.servers.values().map(|c| build_of(&c.server)).collect();
            self.reporting.retain(|b| live.contains(b) || terms.current_builds.contains(b));
        }
    }

    fn occupancy(&self) -> String {
        self.reclaim.occupancy.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    /// The servers as far as they are known, less those that a chore has just changed.
    fn current(&self) -> impl Iterator<Item = &Clocks> {
        self.servers.values().filter(|clocks| !clocks.is_outdated && clocks.server.is_live())
    }
}

/// Past this many, a build is forgotten when it has no servers.
const MOST_BUILDS: usize = 16;

/// Servers that are in no GameServerSet count as one build.
fn build_of(server: &Server) -> Text {
    server.build().cloned().unwrap_or(Text::new_static("none"))
}

impl Chore {
    fn shut_down(server: &Arc<Server>, cause: Cause) -> Self {
        let mut after = Server::clone(server);
        after.status.state = State::Shutdown;
        Self { before: server.clone(), after: Arc::new(after), cause }
    }
}
