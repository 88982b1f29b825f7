//! Tells each match on a draining node of that, so that its game can move its players.

use std::sync::Arc;

use muster_model::{
    DRAINING, NodeState, Now, Server, State,
    rule::{FleetTerms, Rulebook},
};

use crate::{Action, RuleWrite};

/// The write that the server needs, if any. It applies to a Fleet with no rule too.
pub fn drain_notice(server: &Arc<Server>, book: &Rulebook, now: Now) -> Option<RuleWrite> {
    let no_rule = FleetTerms::default();
    let terms = book.terms_for(server).unwrap_or(&no_rule);
    let is_told = server.meta.annotations.contains_key(DRAINING);
    let action = match terms.rank_of(&server.status.node_name, &book.nodes) {
        NodeState::Draining if !is_told && server.is(State::Allocated) => Action::TellOfDrain,
        NodeState::Fine if is_told && server.is_allocatable() => Action::CallOffDrain,
        _ => return None,
    };
    let mut after = Server::clone(server);
    if action == Action::TellOfDrain {
        after.meta.annotations.insert(DRAINING.into(), format!("{:.0}", now.time).into());
    } else {
        after.meta.annotations.remove(DRAINING);
    }
    Some(RuleWrite { before: server.clone(), after: Arc::new(after), action })
}
