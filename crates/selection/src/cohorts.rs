//! Where rules put a server in the order.
//!
//! A *cohort* is the servers that rules treat alike: those of one Fleet and build, that are equally
//! playable. Each view keeps its cohorts apart, and a pick ranks them anew.
//! So a rollout or a new weight moves no server.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use muster_fleet::Playability;
use muster_model::{
    Mark, Name, RequestPriority, Server, State, Text,
    rule::{Builds, HoldBack, RuleSpec, Rulebook},
};
use slab::Slab;

use crate::{Request, Selector, Wanted};

/// `None` is all the servers whose Fleet has no rule, and whose node is fine.
pub(crate) type CohortId = Option<usize>;

/// Lesser tiers go first, and only within one does the request's own order count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    /// Servers that cannot play, an old build that takes no players now, or what is held back for a higher priority.
    pub is_closed: bool,
    /// Unless it is fine, it goes after the servers of later selectors too.
    pub playability: Playability,
    /// For a selector that means these very servers, a drain counts only among its own matches.
    is_draining: bool,
    /// Its Fleet's place in this request's draw.
    lot: u64,
    /// Its Fleet's place in an overflow.
    cost: u8,
    is_old: bool,
}

#[derive(Default)]
pub(crate) struct Cohorts {
    pub rulebook: Arc<Rulebook>,
    ids: BTreeMap<Key, usize>,
    cohorts: Slab<Cohort>,
    /// Whether a closed build may have opened since this was last cleared.
    has_reopened: bool,
    /// The cohorts with servers to hold back that have gained a Ready one since then.
    refilled: BTreeSet<usize>,
    /// Those on which a game has lately failed to acknowledge a grant.
    pub silent_nodes: BTreeSet<Text>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    fleet: Name,
    build: Option<Text>,
    playability: Playability,
}

struct Cohort {
    key: Key,
    servers: u32,
    ready: u32,
    standing: Favour,
}

#[derive(Default)]
struct Favour {
    is_old: bool,
    is_current_only: bool,
    weight: Weight,
    cost: u8,
    /// With the Fleets whose Ready servers count toward it.
    hold_back: Option<(HoldBack, Vec<Name>)>,
}

#[derive(Clone, Copy)]
struct Weight {
    share: u32,
    fleet_hash: u64,
}

/// The Fleets that have no weight draw as one.
impl Default for Weight {
    fn default() -> Self {
        Self { share: RuleSpec::DEFAULT_WEIGHT, fleet_hash: 0 }
    }
}

impl Favour {
    fn new(key: &Key, rulebook: &Rulebook) -> Self {
        let Some(terms) = rulebook.fleets.get(&key.fleet) else { return Self::default() };
        let weight = |(fleet, share): (Name, u32)| Weight {
            share,
            fleet_hash: Mark::of(&[&fleet.name]).bits(),
        };
        Self {
            is_old: terms.is_old(key.build.as_ref()),
            is_current_only: terms.builds == Builds::CurrentOnly,
            weight: rulebook.weight_of(&key.fleet).map(weight).unwrap_or_default(),
            cost: terms.cost,
            hold_back: rulebook.hold_back_of(&key.fleet),
        }
    }
}

impl Cohorts {
    pub fn set_rulebook(&mut self, rulebook: Arc<Rulebook>) {
        if !Arc::ptr_eq(&self.rulebook.fleets, &rulebook.fleets) {
            for (_, cohort) in &mut self.cohorts {
                cohort.standing = Favour::new(&cohort.key, &rulebook);
            }
            self.has_reopened = true;
        }
        self.rulebook = rulebook;
    }

    /// The cohort that a server belongs in, which [`Self::count`] must then be told of.
    pub fn find_or_add(&mut self, server: &Server) -> CohortId {
        let terms = self.rulebook.terms_for(server);
        let mut playability = Playability::of(server, terms, &self.rulebook.nodes);
        if self.silent_nodes.contains(&server.status.node_name) {
            playability = playability.max(Playability::SilentNode);
        }
        let key = match terms {
            Some(_) => {
                Key { fleet: server.fleet_name()?, build: server.build().cloned(), playability }
            }
            None if playability == Playability::Fine => return None,
            None => Key { playability, ..Key::default() },
        };
        Some(*self.ids.entry(key).or_insert_with_key(|key| {
            let standing = Favour::new(key, &self.rulebook);
            self.cohorts.insert(Cohort { key: key.clone(), servers: 0, ready: 0, standing })
        }))
    }

    /// Swaps one state of a member for another. A cohort lasts as long as it has members.
    pub fn count(&mut self, id: CohortId, old: Option<&Server>, new: Option<&Server>) {
        let Some(id) = id else { return };
        let cohort = &mut self.cohorts[id];
        let [was_ready, is_ready] = [old, new].map(|s| s.is_some_and(|s| s.is(State::Ready)));
        cohort.servers = cohort.servers + u32::from(new.is_some()) - u32::from(old.is_some());
        cohort.ready = cohort.ready + u32::from(is_ready) - u32::from(was_ready);
        self.has_reopened |= was_ready && cohort.ready == 0 && cohort.standing.is_current_only;
        self.has_reopened |= new.is_none() && !cohort.key.playability.can_play();
        if is_ready && !was_ready && cohort.standing.hold_back.is_some() {
            self.refilled.insert(id);
        }
        if cohort.servers == 0 {
            self.ids.remove(&self.cohorts.remove(id).key);
        }
    }

    /// Whether servers that were closed to some request may be open now.
    pub fn take_reopened(&mut self) -> bool {
        let has_spare =
            |id| self.cohorts.contains(id) && !self.holds_back(Some(id), RequestPriority::LOWEST);
        let has_spare = self.refilled.iter().copied().any(has_spare);
        self.refilled.clear();
        mem::take(&mut self.has_reopened) || has_spare
    }

    pub fn tier(&self, id: CohortId, request: &Request, selector: &Selector, draw: u64) -> Tier {
        if self.cohorts.is_empty() {
            return Tier::default();
        }
        let cohort = id.map(|id| &self.cohorts[id]);
        let playability = cohort.map(|cohort| cohort.key.playability).unwrap_or_default();
        // Only a dead node keeps a player from the match that they are in.
        if request.is_rejoin(selector) {
            return Tier { is_closed: playability == Playability::Dead, ..Tier::default() };
        }
        let (is_old, weight, cost) = cohort
            .map(|one| (one.standing.is_old, one.standing.weight, one.standing.cost))
            .unwrap_or_default();
        let lot = match selector.state {
            _ if weight.share == 0 => u64::MAX,
            Wanted::Ready => lot(draw, weight.fleet_hash, weight.share),
            Wanted::Allocated => 0,
        };
        let terms =
            cohort.filter(|_| is_old).and_then(|one| self.rulebook.fleets.get(&one.key.fleet));
        let is_meant = selector.is_pinned()
            || terms.is_some_and(|terms| terms.rules_out_current(&selector.labels));
        let is_replaced = |one: &Cohort| {
            is_old && one.standing.is_current_only && self.has_current_ready(&one.key.fleet)
        };
        let is_draining = playability == Playability::Draining;
        Tier {
            is_closed: !playability.can_play()
                || (!is_meant && cohort.is_some_and(is_replaced))
                || (selector.state == Wanted::Ready && self.holds_back(id, request.priority)),
            playability: if is_meant && is_draining { Playability::Fine } else { playability },
            is_draining,
            lot,
            cost,
            is_old,
        }
    }

    /// Its Fleet and its build, which are empty unless the Fleet has a rule, and whether it can play.
    pub fn describe(&self, id: CohortId) -> (&str, &str, Playability) {
        let key = id.map(|id| &self.cohorts[id].key);
        key.map(|key| {
            (key.fleet.name.as_str(), key.build.as_deref().unwrap_or(""), key.playability)
        })
        .unwrap_or_default()
    }

    /// Whether the Ready servers of its Fleet and its stand-ins are all kept from this priority.
    pub fn holds_back(&self, id: CohortId, priority: RequestPriority) -> bool {
        let rule = id.and_then(|id| self.cohorts[id].standing.hold_back.as_ref());
        rule.is_some_and(|(HoldBack { servers, for_priority }, fleets)| {
            let all = fleets.iter().flat_map(|fleet| self.of_fleet(fleet));
            let alive = all.filter(|c| c.key.playability.can_play());
            priority < *for_priority && alive.map(|c| c.ready).sum::<u32>() <= (*servers).into()
        })
    }

    fn has_current_ready(&self, fleet: &Name) -> bool {
        self.of_fleet(fleet).any(|c| {
            c.ready > 0 && !c.standing.is_old && c.key.playability < Playability::SilentBuild
        })
    }

    fn of_fleet(&self, fleet: &Name) -> impl Iterator<Item = &Cohort> {
        let first = Key { fleet: fleet.clone(), ..Key::default() };
        let of_fleet = self.ids.range(first..).take_while(move |(key, _)| key.fleet == *fleet);
        of_fleet.map(|(_, id)| &self.cohorts[*id])
    }
}

/// An exponential wait whose rate is the weight. Each Fleet's is the least in proportion to its
/// weight, whichever others take part. Replicas must agree on it, so it may not change.
fn lot(draw: u64, name: u64, weight: u32) -> u64 {
    // SplitMix64's finaliser.
    let mix = |mut bits: u64| {
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    };
    let uniform = ((mix(mix(draw) ^ name) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64;
    // The bits of positive numbers are in the same order as the numbers.
    (-uniform.ln() / f64::from(weight)).to_bits()
}
