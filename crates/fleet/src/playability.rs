//! Whether a server can take a new player. The allocator, the autoscaler and the report all ask here.

use muster_model::{NodeState, Nodes, Server, rule::FleetTerms};

/// The lesser is granted first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Playability {
    #[default]
    Fine,
    Draining,
    /// Another game on its node has just failed to acknowledge. Only the allocator knows of that.
    SilentNode,
    /// The last servers of its build did not acknowledge.
    SilentBuild,
    /// Its match has failed to acknowledge a grant, and has not since.
    Silent,
    /// Its node is not Ready, or has been deleted.
    Dead,
}

impl Playability {
    /// `terms` are those of its Fleet's rule, if that has one.
    pub fn of(server: &Server, terms: Option<&FleetTerms>, nodes: &Nodes) -> Self {
        let no_rule = FleetTerms::default();
        let terms = terms.unwrap_or(&no_rule);
        match terms.rank_of(&server.status.node_name, nodes) {
            NodeState::Dead => Self::Dead,
            _ if terms.acknowledge.as_ref().is_some_and(|asked| asked.is_silent(server)) => {
                Self::Silent
            }
            _ if terms.silent_builds.iter().any(|build| *build == server.build_or_none()) => {
                Self::SilentBuild
            }
            NodeState::Draining => Self::Draining,
            NodeState::Fine => Self::Fine,
        }
    }

    /// Whether it takes players at all, if only as a last resort.
    pub fn can_play(self) -> bool {
        self < Self::Silent
    }

    /// Whether its room counts toward a buffer. That of a silent build does, since a new server would be no better.
    pub fn is_buffer(self) -> bool {
        self.can_play() && self != Self::Draining
    }
}
