//! Which Ready servers on draining nodes are shut down now.
//!
//! At most a quarter of the buffer is being replaced at once, and one more may go only when a new
//! server has turned Ready elsewhere. So a cluster with no room loses little, and the last Ready
//! server never goes.

use muster_model::{
    Server, State, Text,
    rule::{DrainingNodes, FleetTerms},
};

use super::{Cause, Chore, Keeper, Outlook, status::Trouble};

#[derive(Default)]
pub(super) struct Replacements {
    /// How many retired servers have no successor yet. `None` until the first plan.
    owed: Option<usize>,
    /// The nodes on which new servers have turned Ready since the last plan.
    arrivals: Vec<Text>,
    /// The Fleet's size at the last plan.
    size: usize,
    /// Whether a shutdown may or may not have landed, so that only the Fleet's size can tell.
    pub is_in_doubt: bool,
}

#[derive(Default)]
pub(super) struct Retiring {
    pub chores: Vec<Chore>,
    /// Why some Ready servers stay on draining nodes.
    pub held_back: Option<Trouble>,
}

impl Replacements {
    pub fn see(&mut self, old: Option<&Server>, new: &Server) {
        let is_new = old.is_none_or(|old| old.status.state.is_before_ready());
        if is_new && new.is(State::Ready) && self.owed.is_some_and(|owed| owed > 0) {
            self.arrivals.push(new.status.node_name.clone());
        }
    }

    /// How many replacements are still to come, when the Fleet is `missing` so many of its `size`.
    fn awaited(
        &mut self,
        terms: &FleetTerms,
        size: usize,
        missing: usize,
        any_leave: bool,
    ) -> usize {
        let elsewhere = self.arrivals.drain(..).filter(|node| !terms.draining_nodes.contains(node));
        let awaited = self.owed.unwrap_or(missing).saturating_sub(elsewhere.count());
        let has_shrunk = std::mem::replace(&mut self.size, size) > size;
        self.is_in_doubt &= any_leave;
        if self.is_in_doubt {
            missing
        } else if has_shrunk || !any_leave {
            // The Fleet will not replace them all.
            awaited.min(missing)
        } else {
            awaited
        }
    }

    pub fn cancel_one(&mut self) {
        self.owed = self.owed.map(|owed| owed.saturating_sub(1));
    }
}

impl Keeper {
    pub(super) fn retire(&mut self, outlook: &Outlook) -> Retiring {
        let Outlook { rule, terms, fleet, stale, nodes_unknown, .. } = *outlook;
        // With no Fleet, nothing would replace a server.
        let Some(fleet) = fleet.filter(|_| rule.spec.draining_nodes == DrainingNodes::Retire)
        else {
            return Retiring::default();
        };
        let servers = || self.current().map(|clocks| &clocks.server);
        let ready = servers().filter(|server| server.is(State::Ready)).count();
        let running = ready + servers().filter(|server| server.is_protected()).count();
        let leaving = servers().filter(|s| s.is(State::Ready) && terms.is_draining(s));
        let leaving = Vec::from_iter(leaving.cloned());

        let size = usize::try_from(fleet.replicas).unwrap_or(0);
        let missing = size.saturating_sub(running);
        let awaited = self.replacements.awaited(terms, size, missing, !leaving.is_empty());
        let at_once = ((ready + awaited) / 4).max(1);
        let is_blind = stale.or(nodes_unknown).is_some();
        let allowed = if is_blind { 0 } else { at_once.saturating_sub(awaited) };
        let count = allowed.min(leaving.len()).min(ready.saturating_sub(1));
        self.replacements.owed = Some(awaited + count);

        let held_back = (leaving.len() > count).then(|| why_held_back(is_blind, ready));
        let chores = leaving[..count].iter().map(|s| Chore::shut_down(s, Cause::Draining));
        Retiring { chores: chores.collect(), held_back }
    }
}

fn why_held_back(is_blind: bool, ready: usize) -> Trouble {
    let (reason, why) = if is_blind {
        ("StaleCache", "the cache is too old to act on")
    } else if ready == 1 {
        ("LastReadyServer", "it is the Fleet's only Ready server")
    } else {
        ("AwaitingReplacements", "more go as new servers turn Ready on other nodes")
    };
    Trouble::new(reason, format!("a Ready server stays on a draining node: {why}"))
}
